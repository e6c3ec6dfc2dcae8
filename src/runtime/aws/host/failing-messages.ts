import type { BatchResponse, QueueRecord } from "../../../../events/invocations.ts";
import { FAILING_MESSAGES_METRIC } from "../names.ts";
import type { Telemetry } from "../telemetry.ts";

/** From this delivery on, SQS leaves a message out of the queue's age. */
const HIDDEN_FROM_DELIVERY = 3;

/** Lambda counts a batch with failed items as a success, so no metric of AWS's shows them. Gives the response. */
export function countFailingMessages(
  telemetry: Pick<Telemetry, "count">,
  records: readonly QueueRecord[],
  response: BatchResponse,
): BatchResponse {
  const failed = new Set(response.batchItemFailures.map(({ itemIdentifier }) => itemIdentifier));
  const { length } = records.filter(
    ({ messageId, attributes }) =>
      failed.has(messageId) && Number(attributes.ApproximateReceiveCount) >= HIDDEN_FROM_DELIVERY,
  );
  // A metric is billed only for the hours in which it is written.
  if (length > 0) telemetry.count(FAILING_MESSAGES_METRIC, length);
  return response;
}
