import { readFile } from "node:fs/promises";
import { expect, type Locator, type Page } from "@playwright/test";

export const LABELS = { browser: "This browser", "durable-object": "Durable Object", d1: "Worker + D1" } as const;

export type Place = keyof typeof LABELS;

export const SERVER_PLACES: Place[] = ["durable-object", "d1"];
export const PLACES: Place[] = ["browser", ...SERVER_PLACES];

/** The demo, as a visitor works it. */
export class ChatPage {
  readonly page: Page;
  readonly box: Locator;
  readonly log: Locator;
  /** The messages that are stored, as against those on their way. */
  readonly questions: Locator;
  readonly replies: Locator;
  readonly streaming: Locator;
  readonly progress: Locator;
  readonly approval: Locator;
  readonly notice: Locator;
  readonly titles: Locator;
  readonly memories: Locator;
  readonly checkpoints: Locator;
  readonly timeline: Locator;

  constructor(page: Page) {
    this.page = page;
    this.box = page.getByRole("textbox", { name: "Message", exact: true });
    this.log = page.getByRole("log");
    this.questions = page.locator(".message.user:not(.sending, .waiting) .text");
    this.replies = page.locator(".message.assistant:not(.streaming) .text");
    this.streaming = page.locator(".message.streaming");
    this.progress = page.getByRole("progressbar");
    this.approval = page.getByRole("group", { name: "Approval" });
    this.notice = page.getByRole("status");
    this.titles = page.locator(".thread > span");
    this.memories = page.getByRole("region", { name: "Memory" }).getByRole("listitem");
    this.checkpoints = page.locator(".tree button");
    this.timeline = page.getByRole("region", { name: "Thread", exact: true });
  }

  button(name: string | RegExp): Locator {
    return this.page.getByRole("button", { name, exact: true });
  }

  radio(place: Place): Locator {
    return this.page.getByRole("radio", { name: LABELS[place] });
  }

  async open(url: string, place: Place = "browser"): Promise<void> {
    await this.page.goto(`${url}/#/${place}`);
    await this.welcomed();
  }

  async welcomed(): Promise<void> {
    await expect(this.page.getByRole("heading", { name: "A chat that you cannot break" })).toBeVisible();
  }

  async newThread(): Promise<void> {
    await this.button("New thread").click();
    await this.welcomed();
  }

  async send(text: string): Promise<void> {
    await this.box.fill(text);
    await this.box.press("Enter");
  }

  /** Sends a message, and waits until its run has ended or paused. */
  async ask(text: string): Promise<void> {
    await this.send(text);
    await this.settled(text);
  }

  async settled(lastQuestion: string): Promise<void> {
    await expect(this.questions.last()).toHaveText(lastQuestion);
    await expect(this.log).toHaveAttribute("aria-busy", "false");
  }

  /** Waits until the slow task has planned more than so many days, and resolves to how many it has. */
  async planned(moreThan: number): Promise<number> {
    const days = this.log.getByRole("listitem");
    await expect(days.nth(moreThan)).toBeVisible();
    return days.count();
  }

  async manage(title: string): Promise<void> {
    await this.button(`Manage ${title}`).click();
  }

  async export(title: string): Promise<Buffer> {
    await this.manage(title);
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.button("Export").click()]);
    return readFile(await download.path());
  }

  async import(buffer: Buffer): Promise<void> {
    const [chooser] = await Promise.all([this.page.waitForEvent("filechooser"), this.button("Import").click()]);
    await chooser.setFiles({ name: "chat.thread", mimeType: "application/octet-stream", buffer });
  }

  async delete(title: string): Promise<void> {
    await this.manage(title);
    await this.button("Delete").click();
    await this.button("Delete for good").click();
  }

  async useModel(baseUrl: string, model: string, key: string, timeoutSeconds = 60): Promise<void> {
    await this.button("Settings").click();
    await this.page.getByLabel("Timeout").fill(String(timeoutSeconds));
    await this.page.getByLabel("Base URL").fill(baseUrl);
    await this.page.getByLabel("Model", { exact: true }).fill(model);
    await this.page.getByLabel("API key").fill(key);
    await this.button("Save").click();
  }

  /** The chart's first two bars: what is stored, and what that would take with nothing shared. */
  async bytes(): Promise<number[]> {
    await this.button("Storage").click();
    const bars = this.timeline.getByRole("list", { name: "Total" }).locator("data");
    await expect(bars).toHaveCount(2);
    const bytes = await bars.evaluateAll((all) => all.map((data) => Number(data.getAttribute("value"))));
    await this.button("Checkpoints").click();
    return bytes;
  }
}
