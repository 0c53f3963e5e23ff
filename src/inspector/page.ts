// The script of the page that the command serves. The build bundles it into one file.
import { remoteReader } from "./remote.js";
import { mount } from "./view/mount.js";

const picker = document.querySelector("select") as HTMLSelectElement;
let remove: (() => void) | undefined;

function show(): void {
  remove?.();
  const reader = remoteReader(new URL(`stores/${picker.value}`, location.href), (url) => fetch(url));
  remove = mount(document.querySelector("main") as HTMLElement, { reader, isMetered: false });
}

picker.addEventListener("change", show);
show();
