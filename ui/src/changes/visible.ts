/** Characters that show nothing, break a line or reorder the text around them. A split keeps them, at the odd places. */
export const hidden = /((?!\t)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}\u200b\u2060\ufeff\u{e0000}-\u{e007f}])/gu;

export function spell(character: string) {
  if (character === "\r") return "␍";
  return `‹U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}›`;
}

/** A name that cannot pass for another. */
export const visible = (name: string) => name.replace(hidden, spell);

/** The most characters of a line that a diff draws. */
export const longestLine = 5000;
