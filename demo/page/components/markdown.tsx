import { memo, type ReactNode, useDeferredValue } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkBreaks from "remark-breaks";
import remarkGfm from "remark-gfm";
import { Fallback } from "./fallback.js";

/** Parsing more than this would freeze the page. */
const MAX_PARSED = 100_000;

/** Markdown would take the answer "42." for an empty list. */
const BARE_NUMBER = /^\d+[.)]\s*$/;

const PLUGINS = [remarkGfm, remarkBreaks];

function Link({ href, children }: { href?: string | undefined; children?: ReactNode }): ReactNode {
  if (!/^(https?|mailto):/i.test(href ?? "")) return children;
  return (
    <a href={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

// react-markdown shows raw HTML as text. What can scroll sideways takes the focus, so that keys can scroll it.
const COMPONENTS: Components = {
  a: Link,
  // Loading an image would tell its server whatever the model had put in the URL.
  img: ({ src, alt }) => <Link href={src}>Image: {alt || src}</Link>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  pre: ({ children }) => <pre tabIndex={0}>{children}</pre>,
  table: ({ children }) => <table tabIndex={0}>{children}</table>,
};

const Parsed = memo(({ text }: { text: string }): ReactNode => {
  const plain = <p className="plain">{text}</p>;
  if (text.length > MAX_PARSED || BARE_NUMBER.test(text)) return plain;
  // Text that is nested thousands deep overflows the parser's stack.
  return (
    <Fallback to={plain}>
      <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS}>
        {text}
      </ReactMarkdown>
    </Fallback>
  );
});

export function Markdown({ text }: { text: string }): ReactNode {
  return (
    <div className="text markdown">
      <Parsed text={useDeferredValue(text)} />
    </div>
  );
}
