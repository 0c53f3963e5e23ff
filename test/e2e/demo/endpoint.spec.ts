// An endpoint that misbehaves as real ones do.
import { PLACES } from "./support/chat-page.js";
import { expectSound, SCREENS } from "./support/checks.js";
import { expect, test } from "./support/fixtures.js";
import { gate, type Reply } from "./support/model-server.js";

const sum = (a: number) => ({ name: "calculate", args: { a, operator: "+", b: 1 } });
const EMAIL = { name: "send_email", args: { to: "ann@example.com", subject: "Hi", body: "Do not pay" } };
const CUT_EMAIL = { ...EMAIL, args: JSON.stringify(EMAIL.args).slice(0, -10) };

for (const place of PLACES) {
  test(`${place}: one id for every completion and call overwrites nothing`, async ({ chat, openWithModel }) => {
    const model = await openWithModel(place);
    const replies = [{ words: ["First."] }, { calls: [sum(1), sum(2)] }, { calls: [sum(3)] }, { words: ["Second."] }];
    model.replies.push(...replies.map((reply) => ({ ...reply, id: "chatcmpl-1" })));
    await chat.ask("One");
    await chat.ask("Two");

    await expect(chat.replies).toHaveText(["First.", "Second."]);
    expect(model.requests).toHaveLength(4);
    const { messages } = model.requests[3];
    const results = messages.filter(({ role }) => role === "tool");
    expect(results.map(({ content }) => content)).toEqual(["2", "3", "4"]);
    const ids = new Set(messages.flatMap(({ tool_calls = [] }) => tool_calls.map(({ id }) => id)));
    expect(results.map(({ tool_call_id }) => tool_call_id)).toEqual([...ids]);
  });

  test(`${place}: words that are cut short are kept and marked, and such a call is never made`, async ({
    chat,
    openWithModel,
  }) => {
    const model = await openWithModel(place);
    const notes = {
      length: "The reply reached the model's length limit.",
      content_filter: "The endpoint's content filter ended the reply.",
      none: "The reply broke off before its end.",
    };
    for (const finish of Object.keys(notes)) {
      model.replies.push({ words: ["Half ", finish], finish: finish === "none" ? null : finish });
      await chat.ask(`Say ${finish}`);
    }
    await chat.page.reload();
    await expect(chat.replies).toHaveText(["Half length", "Half content_filter", "Half none"]);
    await expect(chat.log.locator(".cut")).toHaveText(Object.values(notes));

    const failures: [Reply, string][] = [
      [{ words: [] }, "The model's reply was empty."],
      [{ words: [" \n"], finish: "content_filter" }, `The model's reply was empty. ${notes.content_filter}`],
      [{ calls: [CUT_EMAIL], finish: "length" }, `so it was not run. ${notes.length}`],
      [{ calls: [EMAIL], finish: null }, `so it was not run. ${notes.none}`],
      [{ calls: [CUT_EMAIL] }, "The model called a tool with arguments that are not JSON."],
    ];
    for (const [index, [reply, message]] of failures.entries()) {
      model.replies.push(reply);
      await chat.ask(`Fail ${index}`);
      await expect(chat.log.locator(".problem")).toContainText(message);
      await expect(chat.approval).toBeHidden();
    }
    await expect(chat.replies).toHaveCount(3);
    if (place !== "browser") return;
    for (const viewport of Object.values(SCREENS)) {
      await chat.page.setViewportSize(viewport);
      await expectSound(chat.page, "cut replies");
    }
  });

  test(`${place}: an endpoint that hangs, stalls or asks for a long wait is given up on`, async ({
    chat,
    standIn,
    impatientUrl,
    expectedErrors,
  }) => {
    expectedErrors.push(/status of 429 .*\/chat\/completions/);
    const limited = { status: 429, message: "Slow down.", headers: { "Retry-After": "300" } };
    standIn.requests = [];
    standIn.replies = ["hang", { words: [gate()] }, limited, { words: ["Half", gate()] }];
    await chat.open(impatientUrl, place);
    await chat.useModel(standIn.baseUrl, "m", "", 3);

    const silent = "The endpoint sent nothing for 3 s.";
    for (const [index, message] of [silent, silent, "429: Slow down. Wait a while, and then resume."].entries()) {
      await chat.ask(`Hello ${index}`);
      await expect(chat.log.locator(".problem")).toContainText(message);
    }
    await chat.button("Resume").click();
    await expect(chat.replies).toHaveText(["Half"]);
    await expect(chat.log).toContainText("The reply broke off before its end.");
    expect(standIn.requests).toHaveLength(4);
  });
}

test("a mistake in the settings gets a message that says what to check", async ({
  chat,
  openWithModel,
  expectedErrors,
}) => {
  expectedErrors.push(/CORS policy/, /(ERR_FAILED|status of 40[14]) .*\/chat\/completions/);
  const model = await openWithModel("browser");
  const { origin } = new URL(model.baseUrl);
  model.replies.push({ html: "<p>Welcome</p>" }, { status: 401, message: "Unexpected key: x. See example.com." });
  const mistakes = [
    [`${origin}/no-cors/v1`, /failed\. Check the base URL and the network, and that .* through CORS\./],
    [origin, /The endpoint answered 404\. Check the model's name and the base URL, which usually ends in \/v1\./],
    [model.baseUrl, /The endpoint did not stream a chat completion\. Check the base URL\./],
    [model.baseUrl, /answered 401: Unexpected key: \[key\]\. See example\.com\. Check the API key\./],
  ] as const;
  for (const [index, [baseUrl, message]] of mistakes.entries()) {
    await chat.useModel(baseUrl, "m", "x");
    await chat.ask(`Hello ${index}`);
    await expect(chat.log.locator(".problem")).toContainText(message);
  }

  model.replies.push({ words: ["Hello."] }, { words: ["Hello again."] });
  for (const path of ["/", "/chat/completions"]) {
    await chat.useModel(` ${model.baseUrl}${path}`, "m", " key ");
    await chat.ask(`With ${path}`);
  }
  await expect(chat.replies).toHaveText(["Hello.", "Hello again."]);
});

test("calls that share an index, a refusal and an unknown finish reason are each understood", async ({
  chat,
  openWithModel,
}) => {
  const model = await openWithModel("browser");
  const whole = (a: number) => ({
    tool_calls: [{ index: 0, id: "", function: { name: "calculate", arguments: JSON.stringify(sum(a).args) } }],
  });
  model.replies.push(
    { deltas: [whole(1), whole(2)] },
    { deltas: [{ refusal: "No." }] },
    { words: ["Half"], finish: "abort" },
  );
  await chat.ask("One");
  await chat.ask("Two");
  expect(model.requests[1].messages.slice(-2)).toMatchObject([{ content: "2" }, { content: "3" }]);
  await expect(chat.replies).toHaveText(["No.", "Half"]);
  await expect(chat.log.locator(".cut")).toHaveText(["The reply broke off before its end."]);
});
