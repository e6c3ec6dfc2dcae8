import { stringifyJson } from "../../base/json.ts";
import { printable, printableLines } from "../../base/printable.ts";
import { type Colors, colorsFor, isTerminal, type OutputStream } from "../../telemetry/colors.ts";

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan";

/**
 * One line of output. Every string in it is escaped when it is written, so colour comes only from
 * the functions below and text from a cluster can be passed as it is.
 */
export type Text = string | { readonly style: Style; readonly text: Text } | readonly Text[];

const styled =
  (style: Style) =>
  (...text: Text[]): Text => ({ style, text });

export const bold = styled("bold");
export const dim = styled("dim");
export const red = styled("red");
export const green = styled("green");
export const yellow = styled("yellow");
export const cyan = styled("cyan");

export function render(text: Text, colors?: Colors): string {
  if (typeof text === "string") return printable(text);
  if (!("style" in text)) return text.map((part) => render(part, colors)).join("");
  const inner = render(text.text, colors);
  return colors === undefined ? inner : colors[text.style](inner);
}

function renderLines(lines: readonly Text[], stream: OutputStream): string {
  const colors = colorsFor(stream);
  return lines.map((line) => `${render(line, colors)}\n`).join("");
}

/** One line of results, on standard output. */
export function print(...parts: Text[]): void {
  printLines([parts]);
}

export function printLines(lines: readonly Text[]): void {
  process.stdout.write(renderLines(lines, process.stdout));
}

/** One line that is for the person and is no result, on standard error. */
export function notice(...parts: Text[]): void {
  process.stderr.write(renderLines([parts], process.stderr));
}

export function printJson(value: unknown, { compact = false } = {}): void {
  process.stdout.write(`${printableLines(stringifyJson(value, compact ? undefined : 2))}\n`);
}

/** A document such as YAML: byte for byte into a pipe or a file, and escaped on a terminal. */
export function printDocument(document: string): void {
  process.stdout.write(process.stdout.isTTY ? printableLines(document) : document);
}

export function header(...titles: string[]): Text[] {
  return titles.map((title) => dim(title));
}

export function indent(lines: readonly Text[], spaces = 2): Text[] {
  return lines.map((line) => (line === "" ? line : [" ".repeat(spaces), line]));
}

/** A heading, its lines and a blank one. Nothing at all if there are no lines. */
export function section(heading: string, lines: readonly Text[]): Text[] {
  return lines.length === 0 ? [] : [bold(heading), ...indent(lines), ""];
}

/** Such as `1 change` or `2 changes`. */
export function count(amount: number, singular: string, plural = `${singular}s`): string {
  return `${amount} ${amount === 1 ? singular : plural}`;
}

/** Shows a spinner on standard error while the work runs, if that is a terminal, and otherwise nothing. */
export async function withProgress<T>(
  label: string,
  work: (update: (label: string) => void) => Promise<T>,
): Promise<T> {
  // Under CI the spinner prints a line for each update in place of redrawing.
  if (!isTerminal(process.stderr) || "CI" in process.env) return work(() => {});
  const { default: createSpinner } = await import("yocto-spinner");
  // Its own signal handler exits at once, which would cut short a command that cleans up.
  const handleSignals = process.listenerCount("SIGINT") === 0;
  const spinner = createSpinner({ text: printable(label), handleSignals }).start();
  // It hides the cursor, which an exit in mid-work would leave hidden.
  const stop = (): void => void spinner.stop();
  process.once("exit", stop);
  try {
    return await work((next) => {
      spinner.text = printable(next);
    });
  } finally {
    process.off("exit", stop);
    stop();
  }
}
