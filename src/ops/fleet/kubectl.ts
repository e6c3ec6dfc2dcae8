import { resolve } from "node:path";
import { shellWord } from "../../base/shell-word.ts";
import type { ClusterEntry } from "../../engine/index.ts";

/**
 * The flags that point kubectl at this cluster, whatever the current context is. Where the entry names no
 * context or file, they hold a placeholder, which kubectl refuses until it is filled in.
 */
export function kubectlFlags({ name, context, kubeconfig }: ClusterEntry, flaggedFile?: string): string {
  if ((context ?? kubeconfig) === undefined) return `--context CONTEXT_OF_${name}`;
  const file = kubeconfig ?? (flaggedFile && resolve(flaggedFile));
  const words = [...(file ? ["--kubeconfig", file] : []), ...(context ? ["--context", context] : [])];
  return words.map(shellWord).join(" ");
}
