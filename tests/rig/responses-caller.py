"""A program that uses the official OpenAI SDK, and knows nothing of Countersign.

Each line of input is {"number", "client", "stream", "request"}, and is sent at once, beside any others. Each line of
output is {"number", "response"} or {"number", "error"}.
"""

import json
import sys
import threading

import openai

printing = threading.Lock()
http = openai.DefaultHttpxClient()


def streamed(client, request):
    with client.responses.stream(**request) as stream:
        events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events))), events
    assert [event.type for event in events].count("response.created") == 1, events
    response = events[-1].response
    done = [(event.output_index, event.item.id) for event in events if event.type == "response.output_item.done"]
    assert done == [(index, item.id) for index, item in enumerate(response.output)], events
    assert "".join(event.delta for event in events if event.type == "response.output_text.delta") == response.output_text
    return response


def send(order):
    try:
        client = openai.OpenAI(api_key="FAKE-model-key-1", http_client=http, **order["client"])
        if order["stream"]:
            response = streamed(client, order["request"])
        else:
            response = client.responses.create(**order["request"])
        whole = response.model_dump(mode="json", exclude_none=True, warnings=False)
        result = {"response": whole | {"text": response.output_text}}
    except Exception as error:
        status, code = getattr(error, "status_code", None), getattr(error, "code", None)
        result = {"error": {"status": status, "code": code, "message": f"{error!r} {error.__cause__ or ''}"}}
    with printing:
        print(json.dumps({"number": order["number"], **result}), flush=True)


for line in sys.stdin:
    threading.Thread(target=send, args=(json.loads(line),), daemon=True).start()
