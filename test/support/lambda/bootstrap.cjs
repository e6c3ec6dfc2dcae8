// Starts AWS's runtime client, and stands in for its C++ part with messages to the parent's LocalFunction.
const { subscribe } = require("node:diagnostics_channel");
const { registerHooks } = require("node:module");
const { pathToFileURL } = require("node:url");

const sockets = new Set();
subscribe("net.client.socket", ({ socket }) => {
  sockets.add(socket.once("close", () => sockets.delete(socket)));
});

/** Lambda tells a function nothing when it purges a connection. The next write is answered with a reset. */
function purgeSockets() {
  const reset = () => Object.assign(new Error("read ECONNRESET"), { code: "ECONNRESET", syscall: "read" });
  for (const socket of sockets)
    socket._write = socket._writev = () => setImmediate(() => socket.destroy(reset()));
}

let report = {};
module.exports = {
  async next() {
    process.send(report);
    const { event, awsRequestId, timeoutMs } = await new Promise((resolve) =>
      process.once("message", resolve),
    );
    purgeSockets();
    const headers = {
      "lambda-runtime-aws-request-id": awsRequestId,
      "lambda-runtime-deadline-ms": String(Date.now() + timeoutMs),
      "lambda-runtime-invoked-function-arn": `arn:aws:lambda:us-east-1:123456789012:function:${name}`,
      "lambda-runtime-trace-id": "Root=1-00000000-000000000000000000000000;Sampled=0",
    };
    return { bodyJson: JSON.stringify(event), headers };
  },
  done(_id, json) {
    report = { result: JSON.parse(json) };
  },
  error(_id, json) {
    report = { error: JSON.parse(json).errorMessage };
  },
};

const name = process.env.AWS_LAMBDA_FUNCTION_NAME;
Object.assign(process.env, {
  // Called only to report a failed start, which the process's exit reports here.
  AWS_LAMBDA_RUNTIME_API: "127.0.0.1:1",
  AWS_EXECUTION_ENV: "AWS_Lambda_nodejs24.x",
  AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
  AWS_LAMBDA_LOG_GROUP_NAME: `/aws/lambda/${name}`,
  AWS_LAMBDA_LOG_STREAM_NAME: String(process.pid),
});
const hooks = registerHooks({
  resolve(specifier, context, next) {
    if (specifier !== "./rapid-client.node") return next(specifier, context);
    queueMicrotask(() => hooks.deregister());
    return { url: pathToFileURL(__filename).href, format: "commonjs", shortCircuit: true };
  },
});
import(pathToFileURL(process.argv[2]).href);
