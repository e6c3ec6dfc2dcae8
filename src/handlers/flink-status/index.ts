import {
  allow,
  allowIfGranted,
  type Context,
  defineHandler,
  info,
  type Note,
  type Permission,
  Pod,
  patchStatus,
  Service,
  subresource,
  type Target,
  wait,
  warn,
  watch,
  z,
} from "../../api/index.ts";
import {
  FlinkDeployment,
  fieldsWeWrote,
  isReady,
  TASK_MANAGER_PODS,
  usesTls,
  whyBusy,
  whyStopped,
} from "./deployment.ts";
import { type FlinkStatusOptions, optionsSchema } from "./options.ts";
import { addressOf, countTaskManagers, restService } from "./rest.ts";
import { firstLookTimeout, isStillToCome, nextTurn, noteTimeout, turnAfterTimeouts } from "./schedule.ts";
import { decideStatus, writerSchema } from "./status.ts";

export { FlinkDeployment, type FlinkStatusOptions };

const stateSchema = z.object({
  /** The last count that Flink gave. */
  taskManagers: z.number().optional(),
  /** Whether that call used TLS, if the spec suggests otherwise. */
  tls: z.boolean().optional(),
  /** While the JobManager hangs, nothing makes us ask before `retryAt`, not even a pod's change. */
  hanging: z
    .object({ address: z.string(), problem: z.string(), timeouts: z.number(), retryAt: z.number() })
    .optional(),
  /** The first look was cut short, and the next waits for this time. */
  putOffUntil: z.number().optional(),
  writer: writerSchema.optional(),
});

type State = z.output<typeof stateSchema>;

interface Observation {
  readonly note: Note;
  readonly count?: number;
  readonly gauges?: Record<string, number>;
  readonly state?: State;
  readonly nextAt?: number;
}

const taskManagerPods = watch<Target[]>({
  kind: Pod,
  labelSelector: TASK_MANAGER_PODS,
  metadataOnly: true,
  link: ({ metadata: { namespace, labels } }) => (labels?.app ? [{ namespace, name: labels.app }] : []),
  route: (targets) => targets,
  // A pod is never relabelled from one Flink cluster to another.
  routeUnknown: (targets) => targets,
});

function permissions({ url, namespaces, names, writeStatus }: FlinkStatusOptions): Permission[] {
  // With writeStatus off again, `release` still has to clear what was written before.
  const status = (writeStatus ? allow : allowIfGranted)(subresource(FlinkDeployment, "status"), "patch");
  const granted: Permission[] = [{ ...status, namespaces, names }];
  if (url !== undefined) return granted;
  // Unnarrowed, this would allow a GET to any Service in the cluster, so it is not generated.
  const proxy = (namespaces || names ? allow : allowIfGranted)(subresource(Service, "proxy"), "get");
  const services = names?.flatMap((name) => [restService(name, false), restService(name, true)]);
  return [...granted, { ...proxy, namespaces, names: services }];
}

function putOff(deployment: FlinkDeployment, until: number): Observation {
  const reason = "Flink did not answer at once, and other JobManagers hang, so it is asked again in its turn";
  return {
    note: wait(deployment, reason),
    gauges: { flink_up: 0 },
    state: { putOffUntil: until },
    nextAt: until,
  };
}

async function observe(
  deployment: FlinkDeployment,
  context: Context<FlinkStatusOptions, State>,
): Promise<Observation> {
  if (!isReady(deployment)) {
    const why = whyStopped(deployment) ?? "its JobManager is not READY";
    return { note: wait(deployment, `TaskManagers are not counted while ${why}`) };
  }
  const { options, state, now } = context;
  const { uid } = deployment.metadata;
  const nextAt = nextTurn(uid, options.interval, now);
  const unknown = (problem: string, hanging?: State["hanging"]): Observation => {
    const last = state?.taskManagers === undefined ? "" : ` (last ${state.taskManagers})`;
    const message = `The TaskManager count is unknown${last}: ${problem}`;
    return {
      note: warn(deployment, message, { event: { type: "Warning", reason: "TaskManagersUnknown", message } }),
      gauges: { flink_up: 0 },
      state: { taskManagers: state?.taskManagers, hanging },
      nextAt: hanging?.retryAt ?? nextAt,
    };
  };

  const address = addressOf(deployment, options);
  const hanging = state?.hanging?.address === address ? state.hanging : undefined;
  if (hanging && isStillToCome(hanging.retryAt, options, now)) return unknown(hanging.problem, hanging);

  if (state?.putOffUntil !== undefined && isStillToCome(state.putOffUntil, options, now))
    return putOff(deployment, state.putOffUntil);
  const timeout = state === undefined ? firstLookTimeout(context, now) : options.timeout;
  const answer = await countTaskManagers(
    deployment,
    { ...context, options: { ...options, timeout } },
    state?.tls,
  );
  if ("count" in answer) {
    const { count, tls } = answer;
    return {
      count,
      note: info(deployment, `Flink lists ${count} TaskManager${count === 1 ? "" : "s"}`),
      gauges: { flink_up: 1, flink_taskmanagers: count },
      state: { taskManagers: count, tls },
      nextAt,
    };
  }
  if (!answer.timedOut) return unknown(answer.problem);
  if (timeout < options.timeout) return putOff(deployment, nextAt);
  noteTimeout(context, now + timeout);
  const timeouts = (hanging?.timeouts ?? 0) + 1;
  const retryAt = turnAfterTimeouts(uid, options.interval, now + options.timeout, timeouts);
  return unknown(answer.problem, { address, problem: answer.problem, timeouts, retryAt });
}

export default defineHandler({
  name: "flink-status",
  options: optionsSchema,
  state: stateSchema,
  sideEffects: false,
  for: FlinkDeployment,
  concerns: ({ metadata }, { namespaces, names }) =>
    (namespaces?.includes(metadata.namespace ?? "") ?? true) && (names?.includes(metadata.name) ?? true),
  // The operator rewrites the rest of the status about once a minute.
  changesIn: (deployment, { writeStatus }) => [
    isReady(deployment),
    whyStopped(deployment),
    usesTls(deployment),
    writeStatus && [whyBusy(deployment), deployment.status?.taskManager],
  ],
  watches: [taskManagerPods],
  permissions,

  async reconcile(deployment, context) {
    const { options, now } = context;
    const { note, count, gauges, state, nextAt } = await observe(deployment, context);
    const status = options.writeStatus
      ? decideStatus(deployment, {
          count,
          now,
          writer: context.state?.writer,
          quietPeriod: options.quietPeriod,
        })
      : undefined;
    return {
      actions: status?.action && [status.action],
      notes: status?.note ? [note, status.note] : [note],
      gauges,
      state: { ...state, writer: status?.writer },
      requeueAfter: nextAt && nextAt - now,
    };
  },

  release(deployment) {
    const ours = fieldsWeWrote(deployment);
    if (ours.length === 0) return {};
    const stored = Object.keys(deployment.status?.taskManager ?? {});
    const isAllOurs = stored.every((field) => ours.includes(field));
    const taskManager = isAllOurs ? null : Object.fromEntries(ours.map((field) => [field, null]));
    return { actions: [patchStatus(deployment, { taskManager }, "Take back the TaskManager count")] };
  },
});
