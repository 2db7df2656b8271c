import type { JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { Access, InviteRow } from "../generated";
import { AllowButton, Button, Confirmed } from "../parts/controls";
import { Icon } from "../parts/icons";
import { Await, Header, joined, Row, Section, Sheet } from "../parts/layout";
import { count, relative } from "../words";
import { InviteMaker, SetUp } from "./invite";
import { PhonePairing } from "./phone";

function Invite({ invite }: { invite: InviteRow }): JSX.Element {
  const { id, name, unattended, active_sandboxes } = invite;
  const about = joined(
    invite.is_own ? "The agents here" : (invite.relay ?? "This computer only"),
    invite.last_call === null ? "No recent calls" : `Last call ${relative(invite.last_call)}`,
    invite.expires !== null && `Ends ${relative(invite.expires)}`,
  );
  return (
    <Row lead={<Icon name={invite.is_own ? "device" : "cloud"} />} title={name} about={about}>
      {!invite.is_own && active_sandboxes > 0 && (
        <span class="tag allowed">{`${active_sandboxes} ${active_sandboxes === 1 ? "sandbox" : "sandboxes"} active`}</span>
      )}
      {invite.waiting > 0 && <span class="tag asked">{count(invite.waiting, "request")} waiting</span>}
      {unattended && (
        <>
          <span class={unattended === "allow" ? "tag denied" : "tag"}>
            {unattended === "allow" ? "Unattended: runs without asking" : "Unattended: refuses"}
          </span>
          <Button look="plain" label={`Ask me again for ${name}`} does={() => call("attend_invite", { id })}>
            Ask me again
          </Button>
        </>
      )}
      {!invite.is_own && (
        <Confirmed
          verb="Revoke"
          what={`“${name}”`}
          warning="Every sandbox that holds its token is refused from now on. This cannot be undone."
          does={() => call("revoke_invite", { id })}
        />
      )}
    </Row>
  );
}

function Servers({ access }: { access: Access }): JSX.Element {
  const { status } = useApp();
  const own = useLoad(() => call("own_servers", {}), []);
  return (
    <Section
      title="Servers"
      about="A server that a repository brings starts only once you trust it. Your own need no approval."
    >
      <Await loaded={own}>
        {(servers) => (
          <ul class="card">
            {access.servers.map(({ rule, name, project, entry, is_approved }) => (
              <Row key={rule} lead={<Icon name="server" />} title={name} about={joined(project, entry)}>
                <span class={is_approved ? "tag allowed" : "tag denied"}>{is_approved ? "Trusted" : "Rejected"}</span>
                <AllowButton
                  content={status.policy}
                  look="plain"
                  label={`Ask again about ${name}`}
                  does={() => call("revoke_rule", { id: rule })}
                >
                  Ask again
                </AllowButton>
              </Row>
            ))}
            {servers.map(({ name, agent, file }) => (
              <Row key={`${file} ${name}`} lead={<Icon name="server" />} title={name} about={joined(agent, file)}>
                <span class="tag">Your own</span>
              </Row>
            ))}
            {access.servers.length + servers.length === 0 && (
              <Row title="No servers yet" about="You are asked the first time that a repository wants to start one." />
            )}
          </ul>
        )}
      </Await>
    </Section>
  );
}

export function AccessPage(): JSX.Element {
  const { status } = useApp();
  const access = useLoad(() => call("access", {}), [status.revision]);
  const [isInviting, setInviting] = useState(false);
  const [code, setCode] = useState<string>();
  const [isPairing, setPairing] = useState(false);
  // The code is put away once a phone has used it.
  const devices = access.value?.devices.length;
  useLayoutEffect(() => setPairing(false), [devices]);
  const addDevice = (
    <>
      <button onClick={() => setPairing(true)}>Add a phone</button>
      <Button does={() => call("device_code", {}).then((made) => (setCode(made), null))}>Add a device</Button>
    </>
  );
  return (
    <>
      <Header title="Connections" />
      <Sheet>
        <Await loaded={access}>
          {(value) => (
            <>
              <Section
                title="Invites"
                about="An invite lets sandboxes ask you. It can never approve."
                action={<button onClick={() => setInviting(true)}>Make an invite</button>}
              >
                <ul class="card">
                  {value.invites.map((invite) => (
                    <Invite key={invite.id} invite={invite} />
                  ))}
                </ul>
              </Section>
              <Servers access={value} />
              <Section
                title="Devices"
                about="Each of these can answer as you. A phone can only answer and stop."
                action={addDevice}
              >
                <ul class="card">
                  {value.devices.map(({ id, name, fingerprint, is_this, is_phone, last_heard }) => (
                    <Row
                      key={id}
                      lead={<Icon name={is_phone ? "phone" : "device"} />}
                      title={name}
                      about={joined(`Key ${fingerprint}`, last_heard !== null && `Heard from ${relative(last_heard)}`)}
                    >
                      {is_this ? (
                        <span class="tag">This device</span>
                      ) : (
                        <Confirmed
                          verb="Revoke"
                          what={`“${name}”`}
                          warning="It can then answer and read nothing new. This cannot be undone."
                          does={() => call("revoke_device", { id })}
                        />
                      )}
                    </Row>
                  ))}
                </ul>
              </Section>
              {isInviting && <InviteMaker hasRelay={value.has_relay} close={() => setInviting(false)} />}
            </>
          )}
        </Await>
        {isPairing && <PhonePairing close={() => setPairing(false)} />}
        {code && (
          <SetUp
            title="Add a device"
            about="Within 15 minutes, run this on the new device, then confirm it here."
            text={code}
            close={() => setCode(undefined)}
          />
        )}
      </Sheet>
    </>
  );
}
