import { type ReactNode, useState } from "react";
import type { Endpoint } from "../../agent/model.js";
import { TIMEOUT_SECONDS } from "../../agent/replies.js";
import { announceEdit } from "../state/edits.js";
import { isReachable, savedEndpoint, saveEndpoint } from "../state/settings.js";
import { Confirm } from "./confirm.js";
import { Dialog } from "./dialog.js";
import { submit } from "./submit.js";

export function SettingsDialog({ onClose }: { onClose: () => void }): ReactNode {
  const saved = savedEndpoint();
  const [refused, setRefused] = useState(false);
  const [forgetting, setForgetting] = useState(false);
  return (
    <Dialog title="Settings" onClose={onClose}>
      {(close) => {
        const save = (endpoint: Endpoint | undefined): void => {
          if (endpoint && !isReachable(endpoint.baseUrl)) return setRefused(true);
          saveEndpoint(endpoint);
          announceEdit();
          close();
        };
        if (forgetting) {
          return (
            <Confirm action="Forget them" onConfirm={() => save(undefined)} onCancel={() => setForgetting(false)}>
              <p>This browser will forget the base URL, the model and the API key. Your threads stay.</p>
            </Confirm>
          );
        }
        return (
          <form
            className="stack"
            onSubmit={submit((field) =>
              save({
                baseUrl: field("url"),
                model: field("model"),
                apiKey: field("key"),
                timeoutSeconds: Number(field("timeout")),
              }),
            )}
          >
            <p className="muted">
              Put a real model behind the agent in this browser, through any OpenAI-compatible endpoint. The other two
              modes use the model that the Worker was deployed with.
            </p>
            <label>
              Base URL
              <input
                name="url"
                type="url"
                placeholder="https://api.openai.com/v1"
                defaultValue={saved?.baseUrl}
                required
              />
            </label>
            {refused && (
              <p className="error" role="alert">
                Use an https:// address, or http:// with localhost or 127.0.0.1.
              </p>
            )}
            <label>
              Model
              <input name="model" defaultValue={saved?.model} pattern=".*\S.*" required />
            </label>
            <label>
              API key <span className="muted">(stays in this browser, and goes only to that endpoint)</span>
              <input
                name="key"
                type="password"
                autoComplete="off"
                defaultValue={saved?.apiKey}
                pattern="\s*[!-~]*\s*"
                title="A key has only ASCII characters, and no spaces."
              />
            </label>
            <label>
              Timeout <span className="muted">(the seconds for which the endpoint may be silent)</span>
              <input
                name="timeout"
                type="number"
                min={1}
                max={600}
                defaultValue={saved?.timeoutSeconds ?? TIMEOUT_SECONDS}
                required
              />
            </label>
            <div className="row fill">
              <button type="button" onClick={() => (saved ? setForgetting(true) : close())}>
                Use the scripted model
              </button>
              <button type="submit" className="primary">
                Save
              </button>
            </div>
          </form>
        );
      }}
    </Dialog>
  );
}
