/** `HOST:PORT`, `[IPV6]:PORT` or, for every interface, `:PORT`. Undefined for anything else. */
export function toAddress(text: string): { host: string | undefined; port: number } | undefined {
  const match = /^(?:(?:\[([^\]]+)\]|([^:/\s]*)):)?(\d{1,5})$/.exec(text.trim());
  const port = Number(match?.[3]);
  return match === null || port > 65_535 ? undefined : { host: match[1] || match[2] || undefined, port };
}
