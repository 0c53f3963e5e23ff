// Sizes are in pixels, since a page may change the size of a rem. In a shadow root, `!important` beats the page's rules.
export const STYLES: string = `
:host { all: initial !important; display: flex !important; flex-direction: column !important; max-height: inherit !important;
  width: 100% !important; height: 100% !important;
  color-scheme: inherit !important; visibility: inherit !important; }
.root {
  --page: light-dark(#ffffff, #14181a);
  --side: light-dark(#f6f7f6, #0f1214);
  --hover: light-dark(#e9eceb, #262d31);
  --line: light-dark(#dde2e0, #2e363b);
  --text: light-dark(#1a2220, #e6ebe9);
  --muted: light-dark(#56625f, #9ba8a5);
  --accent: light-dark(#0d6b64, #4fd1bd);
  --good-wash: light-dark(#e0f2ef, #17332f);
  --warn: light-dark(#854d0e, #f2c66d);
  --warn-wash: light-dark(#fdf4dc, #30280f);
  --bad: light-dark(#b42318, #ff9a8f);
  --bad-wash: light-dark(#fdeeec, #381b18);
  container: root / inline-size;
  /* A container has no width of its own, which a parent that fits its content would need. */
  contain-intrinsic-inline-size: 960px;
  display: flex; flex: 1 1 auto; flex-direction: column; min-height: 0; max-width: 100vw; max-height: 100dvh;
  background: var(--page); color: var(--text); direction: ltr;
  font: 13px / 1.45 system-ui, sans-serif;
}
:host([by-system]) .root { color-scheme: light dark; }
* { box-sizing: border-box; min-width: 0; margin: 0; scrollbar-width: thin; }
ul { padding: 0; list-style: none; }
h2 { font-size: 15px; }
h3 { font-size: 13px; }
h4 { padding: 14px 12px 4px; color: var(--muted); font-size: 11px; letter-spacing: 0.05em; text-transform: uppercase; }
button, input { color: inherit; font: inherit; }
button { padding: 0; border: 0; background: none; text-align: left; cursor: pointer; }
button[aria-disabled="true"] { opacity: 0.45; cursor: default; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: -2px; }
input { flex: none; margin: 8px; padding: 6px 10px; border: 1px solid var(--muted); border-radius: 6px; background: var(--page); }
input::placeholder, .muted, .hint { color: var(--muted); }
.row, .bar, .pager { display: flex; gap: 8px; align-items: center; }
.grow { flex: 1; }
.clipped { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; unicode-bidi: isolate; }
.scrolls { flex: 1 1 auto; min-height: 0; overflow-y: auto; }
.hint { padding: 8px 12px; }
.problem { margin: 8px 12px; padding: 8px 10px; border-radius: 6px; background: var(--bad-wash); color: var(--bad); overflow-wrap: anywhere; }
.added, .link { color: var(--accent); }
.removed { color: var(--bad); }
.badge { flex: none; padding: 0 7px; border-radius: 9px; background: var(--line); color: var(--text); font-size: 11px; white-space: nowrap; }
.badge.good { background: var(--good-wash); color: var(--accent); }
.badge.warn { background: var(--warn-wash); color: var(--warn); }
.badge.bad { background: var(--bad-wash); color: var(--bad); }

.bar { flex: none; padding: 8px 12px; }
.pager { flex: none; flex-wrap: wrap; gap: 6px; padding: 6px 12px; }
.bar > button, .pager > button { flex: none; max-width: 100%; padding: 3px 9px; border: 1px solid var(--line); border-radius: 6px; }
:is(.bar, .pager) > button:hover:not([aria-disabled="true"]) { background: var(--hover); }
.master > .pager:last-child { border-top: 1px solid var(--line); }
.switch { display: flex; flex: none; flex-wrap: wrap; padding: 0 4px; border-bottom: 1px solid var(--line); }
.switch button { padding: 7px 8px; color: var(--muted); }
.switch [aria-pressed="true"] { box-shadow: inset 0 -2px var(--accent); color: var(--text); }

.threads, .pane, .thread, .split { display: flex; flex: 1 1 auto; min-height: 0; }
.pane, .thread { container: pane / inline-size; flex-direction: column; }
.master, .detail { display: flex; flex: 1 1 0; flex-direction: column; min-height: 0; }
.master[aria-busy="true"] .rows { cursor: progress; }
.detail { flex-grow: 1.2; border-left: 1px solid var(--line); }
.detail > .bar { padding-bottom: 0; }
.threads > .master { flex: 0 0 290px; border-right: 1px solid var(--line); background: var(--side); }
.placeholder { margin: auto; }
.back { display: none; }

.rows button { display: flex; width: 100%; }
.rows button:hover, .rows [aria-pressed="true"] { background: var(--hover); }
.cards button { flex-direction: column; align-items: stretch; padding: 7px 12px; }
.cards strong { font-weight: 600; }
.open li { padding: 4px 12px; overflow-wrap: anywhere; }
.tree button { gap: 8px; align-items: center; height: 30px; padding: 0 12px 0 6px; }
.tree button > :not(.grow) { flex: none; }
.tree .label { width: max(62px, 21%); font-size: 12px; }
.tree :is(path, circle) { fill: none; stroke: currentColor; stroke-width: 2; }
.tree circle { fill: currentColor; }
.tree circle.hollow { fill: var(--page); }
.lane-0 { color: var(--accent); }
.lane-1 { color: light-dark(#c2710c, #f2b45c); }
.lane-2 { color: light-dark(#6d4fd1, #b3a0ff); }
.lane-3 { color: light-dark(#c0397a, #f58fbf); }

.sections { padding: 0 12px 16px; }
.sections :is(h4, .pager, .hint) { padding-inline: 0; }
.sections :is(.line, pre) { font: 12px / 24px ui-monospace, Menlo, Consolas, "Liberation Mono", monospace; }
.line { position: relative; display: block; width: 100%; padding-left: 16px; overflow-wrap: anywhere; }
button.line { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
button.line:hover { background: var(--hover); }
button.line::before { content: ""; position: absolute; top: 8px; left: 4px; border: 4px solid transparent; border-left: 6px solid var(--muted); border-right: 0; }
button.line[aria-expanded="true"]::before { rotate: 90deg; }
.line > span { unicode-bidi: isolate; }
.key { font-weight: 600; }
.type { color: light-dark(#6d4fd1, #b3a0ff); }
.preview { color: var(--muted); }
.inside { margin-left: 6px; padding-left: 8px; border-left: 1px solid var(--line); }
.sections pre { line-height: 1.5; white-space: pre-wrap; overflow-wrap: anywhere; }

.space { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); gap: 0 16px; align-content: start; padding-bottom: 16px; }
.bars li { padding: 4px 12px; }
.bars data { flex: none; font-weight: 600; font-variant-numeric: tabular-nums; }
.bars .channel { max-width: 30%; }
.track { display: block; height: 6px; margin-top: 3px; border-radius: 3px; background: var(--hover); }
.track span { display: block; min-width: 3px; height: 100%; border-radius: inherit; background: var(--accent); }

@container root (width < 760px) {
  .threads > .master { flex: 1; border: 0; }
  .threads:has(.thread) > .master, .placeholder { display: none; }
  .back { display: block; }
}
@container pane (width < 640px) {
  .split { flex-direction: column; }
  .split > * { flex-basis: 240px; }
  .detail { border-top: 1px solid var(--line); border-left: 0; }
  @media (height < 560px) { .split:has(.detail) > .master { display: none; } }
}
@media (height < 480px) {
  .thread:has(.detail) > :is(.bar, .switch) { display: none; }
}
`;
