export { encodeCbor, type Wire } from "./cbor.js";
