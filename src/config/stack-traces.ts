import { SourceMap, type SourceMapPayload } from "node:module";

const maps: SourceMap[] = [];

function originalPlace(compiled: string, index: string, line: string, column: string): string {
  const entry = maps[Number(index)]?.findEntry(Number(line) - 1, Number(column) - 1);
  if (entry === undefined || !("originalSource" in entry)) return compiled;
  return `${entry.originalSource}:${entry.originalLine + 1}:${entry.originalColumn + 1}`;
}

/**
 * Gives the `sourceURL` for a compiled module, whose frames in stack traces then name its sources.
 * Node's own support for source maps passes over a module that was imported from a data URL.
 */
export function mapStackTraces(payload: SourceMapPayload): string {
  if (maps.length === 0) {
    const format = Error.prepareStackTrace;
    Error.prepareStackTrace = (error, frames) => {
      const stack: unknown = format ? format(error, frames) : [error, ...frames].join("\n    at ");
      return typeof stack === "string"
        ? stack.replace(/compiled-handler-(\d+):(\d+):(\d+)/g, originalPlace)
        : stack;
    };
  }
  return `compiled-handler-${maps.push(new SourceMap(payload)) - 1}`;
}
