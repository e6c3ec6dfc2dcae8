import { isPolicy } from "../../src/api/admission.ts";
import {
  ACTIONS,
  CLUSTER_ACCESS_ACTIONS,
  type FunctionKind,
  POLLER_ACTIONS,
  type ResourceKind,
} from "../../src/runtime/aws/names.ts";
import {
  eksClusterName,
  forwarderAccount,
  forwarderRoleName,
  type Installation,
  kubernetesGroups,
} from "../installation.ts";
import { admissionTableAccess } from "./admission.ts";
import { arnOf, localArn, policy, type Resource, type Resources, type Statement } from "./cloudformation.ts";
import type { StackFunction } from "./functions.ts";
import { takesOutsideEvents } from "./outside-events.ts";

const INTERFACE_WRITES = [
  "ec2:CreateNetworkInterface",
  "ec2:DeleteNetworkInterface",
  "ec2:AssignPrivateIpAddresses",
  "ec2:UnassignPrivateIpAddresses",
];

function allow(Action: Statement["Action"], Resource: unknown): Statement {
  return { Effect: "Allow", Action, Resource };
}

function stackAccess(installation: Installation, kind: FunctionKind, shard?: string): Statement[] {
  const { names } = installation;
  const shardRules = localArn("events", `rule/${names.bus}/${names.member("shard")}_*`);
  const own = shard === undefined ? undefined : names.shard(shard);
  const arns: Record<ResourceKind, object | undefined> = {
    table: localArn("dynamodb", `table/${names.table}`),
    bus: localArn("events", `event-bus/${names.bus}`),
    queue: localArn("sqs", own?.queue ?? `${names.member("shard")}_*`),
    deadLetters: own && localArn("sqs", own.deadLetters),
    rules: takesOutsideEvents(installation)
      ? [shardRules, localArn("events", `rule/${names.outsideEvents}_*`)]
      : shardRules,
  };
  return Object.entries(ACTIONS[kind]).map(([resource, actions]) =>
    allow(actions, arns[resource as ResourceKind]),
  );
}

function clusterAccess(installation: Installation): Statement {
  const secret = installation.config.aws.kubeconfigSecret;
  if (secret === undefined) {
    return allow(CLUSTER_ACCESS_ACTIONS.eks, localArn("eks", `cluster/${eksClusterName(installation)}`));
  }
  // Secrets Manager ends an ARN with six random characters.
  const arn = secret.startsWith("arn:") ? secret : localArn("secretsmanager", `secret:${secret}-??????`);
  return allow(CLUSTER_ACCESS_ACTIONS.secret, arn);
}

/** The key serves a role only through the services that the role calls. */
function keyAccess({ config, region }: Installation, services: readonly string[]): Statement[] {
  if (config.aws.kmsKeyArn === undefined) return [];
  const actions = services.includes("sqs") ? ["kms:Decrypt", "kms:GenerateDataKey"] : ["kms:Decrypt"];
  const via = services.map((service) => `${service}.${region}.amazonaws.com`);
  return [
    { ...allow(actions, config.aws.kmsKeyArn), Condition: { StringEquals: { "kms:ViaService": via } } },
  ];
}

/** Lambda needs these on every resource to join a VPC. The condition holds only for the function's own code. */
function networkAccess({ config }: Installation, functionName: string): Statement[] {
  if (config.aws.vpc === undefined) return [];
  return [
    allow([...INTERFACE_WRITES, "ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets"], "*"),
    {
      Effect: "Deny",
      Action: INTERFACE_WRITES,
      Resource: "*",
      Condition: {
        ArnEquals: { "lambda:SourceFunctionArn": localArn("lambda", `function:${functionName}`) },
      },
    },
  ];
}

function handlerAccess({ settings }: Installation, kind: FunctionKind): Statement[] {
  const { clusterName, admission } = settings;
  const hooks = new Map(admission?.hooks.map((hook) => [hook.handler, hook]));
  // A reconciler's statements that write are for its workers, and strangers can call its hooks.
  const reviewers = [...hooks.values()].map((hook) =>
    isPolicy(hook.definition) ? hook : { ...hook, mode: "observe" },
  );
  return (kind === "admission" ? reviewers : settings.handlers).flatMap(
    ({ definition: { iam }, options, mode }) =>
      (typeof iam === "function" ? iam(options, { clusterName }) : (iam ?? []))
        .filter(({ readOnly }) => readOnly === true || mode === "apply")
        // IAM refuses an empty list, which options can easily give.
        .filter(({ actions, resources }) => actions.length > 0 && resources.length > 0)
        .map(({ actions, resources }) => allow(actions, resources)),
  );
}

function role({ config }: Installation, trust: Statement, access: Statement[], name?: string): Resource {
  const { permissionsBoundary } = config.aws;
  return {
    Type: "AWS::IAM::Role",
    Properties: {
      ...(name && { RoleName: name }),
      ...(permissionsBoundary && { PermissionsBoundary: permissionsBoundary }),
      AssumeRolePolicyDocument: policy([trust]),
      Policies: [{ PolicyName: "shardloop", PolicyDocument: policy(access) }],
    },
  };
}

/** A function's role, and the access entry by which EKS knows it. */
export function functionRole(
  installation: Installation,
  { kind, id, name, shard }: StackFunction,
): Resources {
  const { eks, kubeconfigSecret } = installation.config.aws;
  const readsEvents = kind === "resync" && takesOutsideEvents(installation);
  const services = [
    "dynamodb",
    ...(shard || kind === "resync" ? ["sqs"] : []),
    ...(kubeconfigSecret ? ["secretsmanager"] : []),
  ];
  const resources: Resources = {
    // Unnamed, since IAM is global and the same stack may stand in two regions.
    [`${id}Role`]: role(
      installation,
      { Effect: "Allow", Principal: { Service: "lambda.amazonaws.com" }, Action: "sts:AssumeRole" },
      [
        allow(
          ["logs:CreateLogStream", "logs:PutLogEvents"],
          localArn("logs", `log-group:/aws/lambda/${name}:*`),
        ),
        ...stackAccess(installation, kind, shard?.name),
        ...(readsEvents ? [allow(POLLER_ACTIONS, localArn("sqs", installation.names.outsideEvents))] : []),
        ...(kind === "admission" ? admissionTableAccess(installation) : []),
        clusterAccess(installation),
        ...keyAccess(installation, services),
        ...networkAccess(installation, name),
        ...(shard || kind === "admission" ? handlerAccess(installation, kind) : []),
      ],
    ),
  };
  if (kubeconfigSecret !== undefined || !eks.accessEntries) return resources;
  const groups = kubernetesGroups(installation);
  resources[`${id}AccessEntry`] = {
    Type: "AWS::EKS::AccessEntry",
    Properties: {
      ClusterName: eksClusterName(installation),
      PrincipalArn: arnOf(`${id}Role`),
      Type: "STANDARD",
      KubernetesGroups: [shard ? groups.reconcile : groups[kind === "admission" ? "review" : "read"]],
    },
  };
  return resources;
}

function podTrust(installation: Installation): Statement {
  const provider = installation.config.forwarder.oidcProviderArn;
  if (provider === undefined) {
    const Principal = { Service: "pods.eks.amazonaws.com" };
    return { Effect: "Allow", Principal, Action: ["sts:AssumeRole", "sts:TagSession"] };
  }
  const { namespace, name } = forwarderAccount(installation);
  const issuer = provider.slice(provider.indexOf("/") + 1);
  return {
    Effect: "Allow",
    Principal: { Federated: provider },
    Action: "sts:AssumeRoleWithWebIdentity",
    Condition: {
      StringEquals: {
        [`${issuer}:aud`]: "sts.amazonaws.com",
        [`${issuer}:sub`]: `system:serviceaccount:${namespace}:${name}`,
      },
    },
  };
}

/** The role of a forwarder that runs in the cluster. Its ServiceAccount, not this role, reads the cluster. */
export function podRole(installation: Installation): Resources {
  const { runIn, oidcProviderArn } = installation.config.forwarder;
  if (runIn !== "cluster") return {};
  const access = [...stackAccess(installation, "forward"), ...keyAccess(installation, ["dynamodb"])];
  const ForwarderRole = role(installation, podTrust(installation), access, forwarderRoleName(installation));
  if (oidcProviderArn !== undefined) return { ForwarderRole };
  const { namespace, name } = forwarderAccount(installation);
  return {
    ForwarderRole,
    ForwarderPodIdentity: {
      Type: "AWS::EKS::PodIdentityAssociation",
      Properties: {
        ClusterName: eksClusterName(installation),
        Namespace: namespace,
        ServiceAccount: name,
        RoleArn: arnOf("ForwarderRole"),
      },
    },
  };
}
