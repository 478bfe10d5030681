/** Characters that show nothing, break a line or reorder the text around them. A split keeps them, at the odd places. */
export const hidden = /((?!\t)[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu;

export function spell(character: string) {
  if (character === "\r") return "␍";
  return `‹U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}›`;
}

/** A name that cannot pass for another. */
export const visible = (name: string) => name.replace(hidden, spell);

/** The same for text of several lines. */
export const visibleLines = (text: string) => text.split("\n").map(visible).join("\n");

/** The most characters of a line that a diff draws. */
export const longestLine = 5000;
