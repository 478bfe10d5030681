import { memo } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Code } from "./Code";

/** Parsing more than this would hold up the page. */
const longest = 100_000;

const outward = { target: "_blank", rel: "noreferrer" };
const components: Components = {
  a: ({ href, children }) => (
    <a href={href || undefined} {...outward}>
      {children}
    </a>
  ),
  // Nothing loads from another origin, so an image is a link to it.
  img: ({ src, alt }) => (
    <a href={src || undefined} {...outward}>
      {alt || src}
    </a>
  ),
  input: ({ checked }) => (checked ? "☑" : "☐"),
};

/** Markdown, in which HTML stays text. */
export const Markdown = memo(function Markdown({ text }: { text: string }) {
  if (text.length > longest) return <Code text={text} />;
  return (
    <div className="markdown">
      <ReactMarkdown remarkPlugins={[remarkGfm]} components={components}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
