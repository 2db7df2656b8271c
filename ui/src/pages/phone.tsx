// Pairing a phone. It needs a relay and a place to get its app from, and then the code is shown.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { asFault, call, useLoad } from "../api";
import type { PhoneCode } from "../generated";
import { Input, Labelled, options, Select, submitting } from "../parts/controls";
import { Await, Modal } from "../parts/layout";
import { sentence } from "../words";

const TUNNEL_PORT = 7466;
const WAYS = options<"tunnel" | "server">(
  ["tunnel", "Tailscale, while this computer is on"],
  ["server", "A relay on a server, at any time"],
);

interface Step {
  submit: () => Promise<unknown>;
  verb: string;
  close: () => void;
  children: JSX.Element;
}

function Form({ submit, verb, close, children }: Step): JSX.Element {
  const [state, setState] = useState<{ isBusy?: boolean; problem?: string }>({});
  const go = (): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    submit().then(
      () => setState({}),
      (error: unknown) => setState({ problem: sentence(asFault(error).message) }),
    );
  };
  return (
    <form onSubmit={submitting(go)}>
      {children}
      {state.problem && (
        <p class="preview denied" role="alert">
          {state.problem}
        </p>
      )}
      <div class="buttons">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button class="primary" aria-disabled={state.isBusy}>
          {verb}
        </button>
      </div>
    </form>
  );
}

function ChooseRelay({ done, close }: { done: () => void; close: () => void }): JSX.Element {
  const [way, setWay] = useState<"tunnel" | "server">("tunnel");
  const [address, setAddress] = useState("");
  const [secret, setSecret] = useState("");
  const isTunnel = way === "tunnel";
  const connect = async (): Promise<void> => {
    if (!address.trim()) throw Object.assign(new Error("give the address first"), { code: "bad_input" });
    await (isTunnel
      ? call("connect_tunnel", { address, port: TUNNEL_PORT })
      : call("change_setting", { change: { relay: { address, secret } } }));
    done();
  };
  return (
    <Form submit={connect} verb="Connect" close={close}>
      <>
        <p>A phone needs a relay that it can reach over https. A relay cannot read what it carries.</p>
        <div class="form">
          <Labelled label="Through">
            <Select label="Through" value={way} among={WAYS} set={setWay} />
          </Labelled>
        </div>
        <p>
          {isTunnel
            ? "With Tailscale on this computer and on the phone, run this here. It prints the address."
            : "Run this on the server, with a secret of your own in COUNTERSIGN_RELAY_SECRET."}
        </p>
        <pre class="block" tabIndex={0} role="group" aria-label="The command">
          {isTunnel
            ? `tailscale serve --bg ${TUNNEL_PORT}`
            : "countersign relay --listen 0.0.0.0:443 --tls-cert chain.pem --tls-key key.pem"}
        </pre>
        <div class="form">
          <Labelled label="Address">
            <Input
              isCode
              label="Address"
              hint={isTunnel ? "https://laptop.example.ts.net" : "https://relay.example.com"}
              value={address}
              set={setAddress}
            />
          </Labelled>
          {!isTunnel && (
            <Labelled label="Secret">
              <input type="password" value={secret} onInput={(event) => setSecret(event.currentTarget.value)} />
            </Labelled>
          )}
        </div>
      </>
    </Form>
  );
}

function ChooseApp(props: { usual: string; done: (code: PhoneCode) => void; close: () => void }): JSX.Element {
  const [app, setApp] = useState(props.usual);
  return (
    <Form submit={() => call("phone_code", { app }).then(props.done)} verb="Show the code" close={props.close}>
      <>
        <p>
          Whoever serves the phone’s app can answer as the phone, so the relay does not. Write its files with this, and
          put them on a static https host of your own.
        </p>
        <pre class="block" tabIndex={0} role="group" aria-label="The command">
          countersign phone export FOLDER
        </pre>
        <div class="form">
          <Labelled label="Address">
            <Input isCode label="Address" hint="https://countersign.example.com" value={app} set={setApp} />
          </Labelled>
        </div>
      </>
    </Form>
  );
}

function Code({ code, elsewhere, close }: { code: PhoneCode; elsewhere: () => void; close: () => void }): JSX.Element {
  const [said, setSaid] = useState("");
  const size = code.modules.length;
  const dark = code.modules.flatMap((row, y) => row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")));
  const copy = (): void =>
    void navigator.clipboard.writeText(code.link).then(
      () => setSaid("Copied"),
      () => setSaid("It cannot be copied here"),
    );
  return (
    <>
      <div class="pairing">
        <svg viewBox={`0 0 ${size} ${size}`} role="img" aria-label="The code" shape-rendering="crispEdges">
          <rect width={size} height={size} fill="#fff" />
          <path d={dark.join("")} fill="#000" />
        </svg>
        <ol>
          <li>Scan this with the phone’s camera. It opens {new URL(code.link).host}.</li>
          <li>Add the app to the Home Screen, open it there, and scan this again.</li>
          <li>Within 15 minutes, confirm here that both screens show the same key.</li>
        </ol>
      </div>
      <div class="buttons">
        <p class="grow quiet" role="status">
          {said}
        </p>
        <button onClick={elsewhere}>Serve the app elsewhere</button>
        <button onClick={copy}>Copy the link</button>
        <button class="primary" onClick={close}>
          Done
        </button>
      </div>
    </>
  );
}

export function PhonePairing({ close }: { close: () => void }): JSX.Element {
  const [chosen, setChosen] = useState<PhoneCode | "elsewhere">();
  const ready = useLoad(async () => {
    const needs = await call("phone_needs", {});
    return { ...needs, code: needs.has_relay && needs.app ? await call("phone_code", { app: needs.app }) : undefined };
  }, []);
  return (
    <Modal title="Add a phone" close={close}>
      <Await loaded={ready}>
        {({ has_relay, app, code }) => {
          const shown = chosen ?? code;
          if (!has_relay) return <ChooseRelay done={ready.retry} close={close} />;
          if (!shown || shown === "elsewhere") return <ChooseApp usual={app ?? ""} done={setChosen} close={close} />;
          return <Code code={shown} elsewhere={() => setChosen("elsewhere")} close={close} />;
        }}
      </Await>
    </Modal>
  );
}
