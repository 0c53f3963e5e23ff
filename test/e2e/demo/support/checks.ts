import { type BrowserContext, expect, type Page } from "@playwright/test";
import axe from "axe-core";

/** Collects console errors and requests to other machines. The function gives those that were not expected. */
export function watchErrors(context: BrowserContext, expected: RegExp[] = []): () => string[] {
  const errors: string[] = [];
  context.on("weberror", (error) => errors.push(String(error.error())));
  context.on("console", (message) => {
    if (message.type() === "error") errors.push(`${message.text()} (${message.location().url})`);
  });
  context.on("request", (request) => {
    if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url())) errors.push(`A request for ${request.url()}`);
  });
  return () => errors.filter((error) => !expected.some((pattern) => pattern.test(error)));
}

/** What each tab's chat shows, for the report of a failure. Playwright's own snapshot has only one tab. */
export async function describeTabs(context: BrowserContext): Promise<string> {
  const describe = async (page: Page): Promise<string> => {
    const texts = await page.locator("main").allInnerTexts();
    return `${page.url()} shows: ${texts.join(" ").replaceAll(/\s+/g, " ").slice(-400)}`;
  };
  return (await Promise.all(context.pages().map((page) => describe(page).catch(String)))).join("\n");
}

/** What the console says of a request or a socket while the browser is offline. */
export const OFFLINE = /^(?=.*ERR_INTERNET_DISCONNECTED).*\/api\//;

export const SCREENS = { desktop: { width: 1280, height: 800 }, phone: { width: 320, height: 640 } };

/** Checks what is on the screen, in light and in dark. With a folder in SCREENSHOTS, it also saves pictures. */
export async function expectSound(page: Page, view: string): Promise<void> {
  if (!(await page.evaluate("window.axe !== undefined"))) await page.evaluate(axe.source);
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    const name = `${page.viewportSize()?.width} ${view} ${colorScheme}`;
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
    const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ resultTypes: ["violations"] })');
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    const findings = serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
    expect(findings, `${view}, ${colorScheme}`).toEqual([]);
  }
  const overflowing = await page.$$eval("html, .scroller, .threads ul, .scrolls, dialog", (boxes) =>
    boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.className || box.tagName),
  );
  expect(overflowing, `${view} scrolls sideways`).toEqual([]);
}
