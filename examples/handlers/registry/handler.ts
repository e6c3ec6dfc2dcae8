import { defineAdmission, Pod, z } from "shardloop";

function imagesOf({ spec }: Pod): string[] {
  const containers = [
    ...(spec?.initContainers ?? []),
    ...(spec?.containers ?? []),
    ...(spec?.ephemeralContainers ?? []),
  ];
  return containers.map(({ image = "" }) => image);
}

/** In namespaces that opt in, a Pod's images must come from the listed registries. */
export default defineAdmission({
  name: "registry",
  for: Pod,
  options: z.strictObject({ allowed: z.array(z.string()).min(1) }),
  namespaceSelector: "example.com/registry-policy=on",
  // `kubectl debug` adds its container through a subresource.
  subresources: ["", "ephemeralcontainers"],

  mutate: () => ({ patch: { metadata: { labels: { "example.com/registry-checked": "yes" } } } }),

  validate(pod, { options, oldObject }) {
    // A Pod that is older than the policy can still be relabelled.
    const before = oldObject ? imagesOf(oldObject) : [];
    const added = imagesOf(pod).filter((image) => !before.includes(image));
    const foreign = added.find((image) => !options.allowed.some((host) => image.startsWith(`${host}/`)));
    if (foreign !== undefined) return { deny: `${foreign} is not from ${options.allowed.join(" or ")}` };
    return { warnings: added.filter((image) => image.endsWith(":latest")).map((image) => `pin ${image}`) };
  },
});
