/** Finds a node's file, whose path is the compiler's, among those of a workflow: the one that ends most like it. */
export function sourceOf<T extends { path: string }>(file: string | undefined, files: T[]): T | undefined {
  const wanted = (file ?? "").split("/").reverse();
  const fit = ({ path }: T) => {
    const parts = path.split("/").reverse();
    const differs = parts.findIndex((part, i) => part !== wanted[i]);
    return differs < 0 ? parts.length + 0.5 : differs;
  };
  return files.filter((f) => fit(f) > 0).sort((a, b) => fit(b) - fit(a))[0];
}
