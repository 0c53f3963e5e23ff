import jsep from "jsep";

const MAX_OPERATIONS = 20;
const LEAD_IN = /^(?:what(?: is|['’]?s)|how much is|calculate|compute|work out)?:?\s*/i;
const DATE_OR_PHONE = /^\d+([-/])\d+(?:\1\d+)+$/;
const THOUSANDS = /(?<![\d.,])\d{1,3}(?:,\d{3})+(?![\d,])/g;

/** The arguments of the `calculate` tool. */
export type Operation = { a: number; operator: string; b: number };

/** A request as an expression, if it is nothing but a sum. A date is not, and nor is a number with a leading zero. */
function parse(request: string): jsep.Expression | undefined {
  const text = request
    .replace(LEAD_IN, "")
    .replace(/[\s=?.]+$/, "")
    .replace(THOUSANDS, (number) => number.replaceAll(",", ""))
    .replace(/[×x]/gi, "*")
    .replaceAll("÷", "/")
    .replaceAll("−", "-");
  if (!/^[\d.\s()*/+-]+$/.test(text) || DATE_OR_PHONE.test(text) || /(?<![\d.])0\d|\d{16}/.test(text)) return undefined;
  return (text.match(/[(*/+-]/g)?.length ?? 0) > MAX_OPERATIONS ? undefined : jsep(text);
}

/**
 * Works through a sum one operation at a time, as a model with a calculator would. `results` are those so far.
 * It gives the next operation, or else the answer, or nothing if the request is not a sum.
 */
export function nextOperation(request: string, results: readonly number[]): Operation | number | undefined {
  const operations: Operation[] = [];
  const valueOf = (expression: jsep.Expression | undefined): number => {
    const node = expression as jsep.CoreExpression | undefined;
    if (node?.type === "Literal") return Number(node.value);
    if (node?.type === "UnaryExpression") return (node.operator === "-" ? -1 : 1) * valueOf(node.argument);
    if (node?.type !== "BinaryExpression" || node.operator.length > 1) throw new SyntaxError("It is not a sum.");
    const count = operations.push({ a: valueOf(node.left), operator: node.operator, b: valueOf(node.right) });
    return results[count - 1] ?? Number.NaN;
  };
  try {
    const answer = valueOf(parse(request));
    return operations.length === 0 ? undefined : (operations[results.length] ?? answer);
  } catch {
    return undefined;
  }
}

/** An answer without the noise of binary fractions. It says "about" where digits are left out. */
export function formatAnswer(answer: number): string {
  if (Number.isSafeInteger(answer)) return String(answer);
  const rounded = Number(answer.toPrecision(12));
  const isExact = Math.abs(answer) < 1e12 && Math.abs(rounded - answer) <= Math.abs(answer) * 1e-15;
  return `${isExact ? "" : "about "}${rounded}`;
}
