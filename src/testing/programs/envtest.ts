import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Dispatcher, EnvHttpProxyAgent, interceptors, request } from "undici";
import { parse } from "yaml";
import * as z from "zod";
import type { Installer } from "./find.ts";

const OFFICIAL_INDEX =
  "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml";
const VERSION = "v1.34.1";
const GO_ARCHITECTURES: Readonly<Record<string, string>> = { x64: "amd64", ppc64: "ppc64le" };

export const envtestArchive = `envtest-${VERSION}-${process.platform}-${GO_ARCHITECTURES[process.arch] ?? process.arch}.tar.gz`;

const indexSchema = z.object({
  releases: z.record(z.string(), z.record(z.string(), z.object({ hash: z.string(), selfLink: z.string() }))),
});

/** The archive that controller-runtime's setup-envtest downloads. It holds etcd and kube-apiserver. */
export function envtestInstaller(env: NodeJS.ProcessEnv): Installer {
  return {
    description: envtestArchive,
    recipe: envtestArchive,
    async install(directory, signal) {
      signal?.throwIfAborted();
      const agent = new EnvHttpProxyAgent({
        httpProxy: env.http_proxy ?? env.HTTP_PROXY ?? "",
        httpsProxy: env.https_proxy ?? env.HTTPS_PROXY ?? "",
        noProxy: env.no_proxy ?? env.NO_PROXY ?? "",
      });
      const abort = (): void => void agent.destroy();
      signal?.addEventListener("abort", abort);
      try {
        const dispatcher = agent.compose(interceptors.redirect({ maxRedirections: 5 }));
        await download(dispatcher, env.SHARDLOOP_ENVTEST_INDEX || OFFICIAL_INDEX, directory);
      } finally {
        signal?.removeEventListener("abort", abort);
        await agent.destroy();
      }
    },
  };
}

async function download(dispatcher: Dispatcher, indexUrl: string, directory: string): Promise<void> {
  const index = indexSchema.safeParse(parse(await (await get(dispatcher, indexUrl)).text()));
  const release = index.data?.releases[VERSION]?.[envtestArchive];
  if (release === undefined) throw new Error("the index of envtest releases does not list it.");

  const bin = join(directory, "bin");
  const file = join(directory, envtestArchive);
  await mkdir(bin, { recursive: true });
  const hash = createHash("sha512");
  await pipeline(
    await get(dispatcher, release.selfLink),
    async function* (chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    },
    createWriteStream(file),
  );
  if (hash.digest("hex") !== release.hash.toLowerCase()) {
    throw new Error("its SHA-512 checksum is not the one in the index, so it was not unpacked.");
  }
  const { extract } = await import("tar");
  // The programs are under controller-tools/envtest/.
  await extract({ file, cwd: bin, strip: 2, strict: true, preserveOwner: false });
  await rm(file);
}

async function get(dispatcher: Dispatcher, url: string): Promise<Dispatcher.ResponseData["body"]> {
  const { statusCode, body } = await request(url, {
    dispatcher,
    headersTimeout: 30_000,
    bodyTimeout: 60_000,
  });
  if (statusCode === 200) return body;
  await body.dump();
  const { origin, pathname } = new URL(url);
  throw new Error(`${origin}${pathname} answered ${statusCode}.`);
}
