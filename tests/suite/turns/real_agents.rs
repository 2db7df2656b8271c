use countersign_tests::agents::Manner;
use countersign_tests::claude::step;

use super::*;

#[test]
fn claude_code_takes_whichever_answer_comes_first() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        laptop.skip_claudes_first_start();
        laptop.run(&["install", "claude"]).exits(0);
        let mut another = json!({ "questions": [questions()["questions"][0]] });
        another["questions"][0]["question"] = "And for the cache?".into();
        let steps = [
            step("AskUserQuestion", questions()),
            step("AskUserQuestion", another),
            json!({ "write": "PLAN_FILE", "text": "# Move the basket\n1. Migrate" }),
            step("ExitPlanMode", json!({})),
            step("ExitPlanMode", json!({})),
            json!({ "shell": "touch migrated" }),
        ];
        let mut turn = laptop.agent_in(Manner::Terminal, "claude", &steps, &["--permission-mode", "plan"]);
        let request = person.request();
        let answers = json!({ "Which database?": "SQLite", "Which checks?": "Lint, Tests" });
        person.answer_with(&request, json!({ "answer": "once", "answers": answers }));

        let request = person.request();
        eventually("its terminal to take an answer", || {
            if turn.process.out().contains("cache?") {
                turn.process.type_text("\r");
            }
            let is_told = |_| {
                std::thread::sleep(Duration::from_millis(100));
                turn.told_so_far().len() > 1
            };
            (0..30).any(is_told).then_some(())
        });
        person.expect_closed(&request);

        let request = person.request();
        assert_eq!((&request["kind"], &request["args"]["plan"]), (&json!("plan"), &steps[2]["text"]));
        person.answer_with(&request, json!({ "answer": "deny", "reason": "back up first" }));
        let request = person.request();
        person.answer(&request, "once");
        // Approving a plan allows none of its calls.
        let request = person.request();
        assert_eq!((&request["kind"], &request["notes"]), (&json!("shell"), &json!([])));
        person.answer(&request, "once");
        assert_eq!(person.next("finished")["message"], "Done.");

        let told = turn.told_so_far();
        for (step, wanted) in [
            (0, r#""SQLite""#),
            (0, r#""Lint, Tests""#),
            (1, r#""Postgres""#),
            (3, "back up first"),
            (4, "approved your plan"),
        ] {
            assert_has(told[step].as_str().unwrap(), wanted);
        }
        assert!(laptop.project.join("migrated").exists());
    });
}

#[test]
fn each_tells_that_it_has_finished_and_goes_on_with_a_reply_if_it_can() {
    isolated(|| {
        let mut person = Console::start();
        let laptop = person.machine.clone();
        person.approve(&["settings", "--replies", "everywhere"]).exits(0);
        let takes_a_reply = ["claude", "codex", "gemini", "qwen", "copilot"];
        for agent in takes_a_reply.into_iter().chain(["hermes", "opencode"]) {
            laptop.give_servers(agent, &[]);
            laptop.run(&["install", agent]).exits(0);
            let takes_a_reply = takes_a_reply.contains(&agent);
            let steps = [json!({ "after": "Now list the files", "shell": "ls" })];
            let turn = laptop.agent(agent, &steps[..takes_a_reply.into()], &[]);
            let finished = person.next("finished");
            let seen = (&finished["agent"], &finished["message"], &finished["awaits_reply"]);
            assert_eq!(seen, (&json!(agent), &json!("Done."), &json!(takes_a_reply)));
            if takes_a_reply {
                let request = person.request();
                person.answer_with(&request, json!({ "answer": "once", "reason": "Now list the files" }));
                assert_eq!(person.next("finished")["prompt"], "Now list the files", "{agent}");
                let request = person.request();
                person.answer(&request, "deny");
            }
            turn.told();
        }
    });
}
