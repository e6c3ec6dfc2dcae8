import { UsageError } from "../../src/base/errors.ts";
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
import {
  allow,
  arnOf,
  localArn,
  policy,
  type Resource,
  type Resources,
  type Statement,
} from "./cloudformation.ts";
import { accessEntryClusters, fleetEksAccess } from "./fleet.ts";
import type { StackFunction } from "./functions.ts";
import { handlerAccess } from "./handler-access.ts";
import { takesOutsideEvents } from "./outside-events.ts";

const MAX_POLICY_LENGTH = 10_240;

const INTERFACE_WRITES = [
  "ec2:CreateNetworkInterface",
  "ec2:DeleteNetworkInterface",
  "ec2:AssignPrivateIpAddresses",
  "ec2:UnassignPrivateIpAddresses",
];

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

function clusterAccess(installation: Installation, kind: FunctionKind): Statement[] {
  const secret = installation.config.aws.kubeconfigSecret;
  const inFleet = installation.settings.fleet && fleetEksAccess(installation, kind === "resync");
  if (secret === undefined) {
    return (
      inFleet ?? [
        allow(CLUSTER_ACCESS_ACTIONS.eks, localArn("eks", `cluster/${eksClusterName(installation)}`)),
      ]
    );
  }
  // Secrets Manager ends an ARN with six random characters.
  const arn = secret.startsWith("arn:") ? secret : localArn("secretsmanager", `secret:${secret}-??????`);
  return [allow(CLUSTER_ACCESS_ACTIONS.secret, arn), ...(inFleet ?? [])];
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

/** IAM would say so only in the middle of a deploy. A resolved ARN is shorter than its template, so this errs early. */
function checkPolicySize(path: string, access: readonly Statement[]): void {
  const { length } = JSON.stringify(policy(access));
  if (length <= MAX_POLICY_LENGTH) return;
  throw new UsageError(
    "POLICY_TOO_LARGE",
    `${path}: a role's policy would have ${length} characters, and IAM allows ${MAX_POLICY_LENGTH}. Give the roles of all accounts one name, use a wildcard in a handler's iam, or divide the fleet among stacks.`,
  );
}

function role(
  { config, settings, path }: Installation,
  trust: Statement,
  access: Statement[],
  name?: string,
): Resource {
  const { permissionsBoundary } = config.aws;
  if (settings.fleet !== undefined) checkPolicySize(path, access);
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

/** For the role whose logical ID starts with `id`. */
function accessEntries(installation: Installation, id: string, group: string): Resources {
  const entries = Object.entries(accessEntryClusters(installation)).map(([suffix, ClusterName]) => {
    const Properties = {
      ClusterName,
      PrincipalArn: arnOf(`${id}Role`),
      Type: "STANDARD",
      KubernetesGroups: [group],
    };
    return [`${id}AccessEntry${suffix}`, { Type: "AWS::EKS::AccessEntry", Properties }];
  });
  return Object.fromEntries(entries);
}

/** A function's role, and the access entry by which EKS knows it. */
export function functionRole(
  installation: Installation,
  { kind, id, name, shard }: StackFunction,
): Resources {
  const { kubeconfigSecret } = installation.config.aws;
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
        ...clusterAccess(installation, kind),
        ...keyAccess(installation, services),
        ...networkAccess(installation, name),
        ...(shard || kind === "admission" ? handlerAccess(installation.settings, kind) : []),
      ],
    ),
  };
  const groups = kubernetesGroups(installation);
  const group = shard ? groups.reconcile : groups[kind === "admission" ? "review" : "read"];
  return { ...resources, ...accessEntries(installation, id, group) };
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

/** The role of a forwarder that runs in the cluster. Except in a fleet, its ServiceAccount reads the cluster. */
export function podRole(installation: Installation): Resources {
  const { runIn, oidcProviderArn } = installation.config.forwarder;
  if (runIn !== "cluster") return {};
  const inFleet = installation.settings.fleet !== undefined;
  const readsSecret = inFleet && installation.config.aws.kubeconfigSecret !== undefined;
  const access = [
    ...stackAccess(installation, "forward"),
    ...(inFleet ? clusterAccess(installation, "forward") : []),
    ...keyAccess(installation, readsSecret ? ["dynamodb", "secretsmanager"] : ["dynamodb"]),
  ];
  const entries = inFleet
    ? accessEntries(installation, "Forwarder", kubernetesGroups(installation).read)
    : {};
  const ForwarderRole = role(installation, podTrust(installation), access, forwarderRoleName(installation));
  if (oidcProviderArn !== undefined) return { ForwarderRole, ...entries };
  const { namespace, name } = forwarderAccount(installation);
  return {
    ForwarderRole,
    ...entries,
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
