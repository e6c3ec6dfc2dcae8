import { logMetrics } from "@aws-lambda-powertools/metrics/middleware";
import middy from "@middy/core";
import type { Context } from "aws-lambda";
import * as z from "zod";
import { UsageError } from "../src/base/errors.ts";
import { logStrayErrors } from "../src/config/stray-errors.ts";
import type { Host } from "../src/runtime/aws/host/host.ts";

const FLUSH_MS = 1000;

/** The part of Lambda's context that is used. */
export interface LambdaContext {
  readonly awsRequestId: string;
  getRemainingTimeInMillis(): number;
}

export type LambdaHandler = (event: unknown, context: LambdaContext) => Promise<unknown>;

function logging({ telemetry }: Host): middy.MiddlewareObj {
  return {
    before({ context }) {
      telemetry.context = { requestId: context.awsRequestId };
    },
    onError({ error }) {
      telemetry.log.error({ error }, "the invocation failed");
    },
  };
}

/** Lambda freezes the function once it has answered. */
function flushingTraces({ tracing, flushMs = FLUSH_MS }: Host): middy.MiddlewareObj {
  const flush = async ({ context }: middy.Request): Promise<void> => {
    // middy would take a returned value for the response.
    await tracing?.flush(Math.min(flushMs, context.getRemainingTimeInMillis() / 2));
  };
  return { after: flush, onError: flush };
}

function checkedEvent(schema: z.ZodType): middy.MiddlewareObj {
  return {
    before(request) {
      const { data, error } = schema.safeParse(request.event);
      if (error) {
        const message = `This function does not take that event. See docs/aws.md in the shardloop package for those it takes.\n${z.prettifyError(error)}`;
        throw new UsageError("EVENT_INVALID", message);
      }
      request.event = data;
    },
  };
}

/** `run` gets the checked event, and the end of the invocation in epoch milliseconds. */
export function lambdaHandler<Event>(
  host: Host,
  schema: z.ZodType<Event>,
  run: (event: Event, deadline: number) => Promise<unknown>,
): LambdaHandler {
  logStrayErrors(host.telemetry.log);
  // middy's early timeout would leave unfinished work frozen, to wake in a later invocation.
  const handler = middy({ timeoutEarlyInMillis: 0 })
    .use([logMetrics(host.telemetry.metrics), logging(host), flushingTraces(host), checkedEvent(schema)])
    .before(() => host.cluster.refresh())
    .handler((event, context) => run(event as Event, Date.now() + context.getRemainingTimeInMillis()));
  return (event, context) => handler(event, context as Context);
}
