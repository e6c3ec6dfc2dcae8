export const REQUEST_TIMEOUT_MS = 30_000;
export const CONNECT_TIMEOUT_MS = 10_000;
/** For a reply that cannot be asked for in smaller pages. */
export const MAX_REPLY_BYTES = 256 * 1024 * 1024;
/** etcd stores at most 1.5 MiB an object by default, and JSON escapes can multiply that by six. */
export const MAX_WATCH_LINE_BYTES = 32 * 1024 * 1024;
/** For plain requests. Calls through the service proxy each have a connection of their own. */
export const MAX_POOLED_CONNECTIONS = 128;
/** Each of so many watches has a connection of its own. Further ones share, since Lambda allows 1,024 descriptors. */
export const MAX_UNSHARED_WATCHES = 32;
/** A larger page of a list is dropped, and asked for again with fewer objects. */
export const MAX_PAGE_BYTES = 16 * 1024 * 1024;
/** In a fleet: for the clusters that are listed, and again for those that are discovered. */
export const MAX_CLUSTERS = 500;
/** The API server gives up on a write after 34 s, so by then it has been stored or never will be. */
export const LONGEST_WRITE_MS = 35_000;
