/** What Kubernetes takes for the name of a namespace or a Service. */
export const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;
