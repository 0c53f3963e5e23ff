import { expect, test } from "./support/fixtures.js";
import { Visitor } from "./support/visitor.js";

const NO_TRICK = /I am a scripted model/;

test("the scripted model gets a sum right, or leaves it alone", async ({ url }) => {
  const visitor = await Visitor.arrive(url, "durable-object");
  const answers = {
    "1,234 * 2": 2468,
    "2 + 3 * 4": 14,
    "Please calculate (2 + 3) × -4.": -20,
    "What's 1,000,000.5 − 10 ÷ 4 - 1?": 999997,
    "-(1 + 2)": -3,
    "1/3*3": 1,
    "0.1 + 0.2": 0.3,
    "2 / 3": "about 0.666666666667",
    "999999999999999 + 2": 1000000000000001,
    "123456789 * 987654321": "about 121932631113000000",
    "1 / 0 + 1": "not a number",
  };
  const others = [
    "My birthday is 2026-03-05",
    "2026-12-25",
    "12/25/26",
    "1-800-555-1234",
    "3 + 5!",
    "1,5 * 2",
    "2 ** 3",
    "2^3 + 1",
    "10% of 5 + 3",
    "5 +",
    "42",
  ];
  const ask = (text, index) => visitor.ask(`t${index}`, text);
  expect(await Promise.all(Object.keys(answers).map(ask))).toEqual(
    Object.values(answers).map((answer) => expect.stringContaining(`The answer is ${answer}.`)),
  );
  for (const reply of await Promise.all(others.map(ask))) expect(reply).toMatch(NO_TRICK);
});

test("the scripted model sets a reminder only if it can tell when", async ({ url }) => {
  const visitor = await Visitor.arrive(url, "durable-object");
  const delays = {
    "Remind me in 2 minutes to row": 120,
    "Please remind me to row in an hour": 3600,
    "remind me in one Day": 86_400,
  };
  for (const [text, seconds] of Object.entries(delays))
    expect(await visitor.ask("t", text)).toBe(`I will remind you in ${seconds} s.`);
  for (const text of ["Remind me at 5", "Remind me in 0 seconds", "Remind me in 2 weeks", "Remind me in 1.5 hours"]) {
    expect(await visitor.ask("t", text)).toMatch(/^Tell me how long/);
  }
});

test("the scripted model tells a request from a mention", async ({ url }) => {
  const visitor = await Visitor.arrive(url, "durable-object");
  const facts = {
    "Please remember that I am vegan": "I am vegan",
    "Can you remember that my trip is on 2026-03-05?": "my trip is on 2026-03-05",
    "Thanks! I want you to remember that I row": "I row",
    "Could you remember my name is Al?": "my name is Al",
    "I keep bees, remember that.": "I keep bees",
    "Don't forget my email is ann@example.com, please": "my email is ann@example.com",
  };
  for (const text of Object.keys(facts)) expect(await visitor.ask("t", text)).toContain("I will remember that.");
  const list = Object.values(facts).map((fact) => `• ${fact}`);
  for (const text of ["Can you remember what I like?", "Do you remember my name?", "Remember that?"]) {
    expect((await visitor.ask("t", text)).split("\n").slice(1)).toEqual(list);
  }
  for (const text of ["My email is ann@example.com", "I loved that trip"]) {
    expect(await visitor.ask("t", text)).toMatch(NO_TRICK);
  }
});
