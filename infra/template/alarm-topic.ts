import { createHash } from "node:crypto";
import type { Installation } from "../installation.ts";
import { ACCOUNT, localArn, policy, type Resource, type Resources, ref } from "./cloudformation.ts";

const TOPIC = "AlarmTopic";
const TOPIC_KEY = "AlarmTopicKey";

export function alarmTopic({ config }: Installation): unknown {
  return config.aws.alarms.topicArn ?? ref(TOPIC);
}

/** CloudWatch cannot use AWS's own key for SNS, and every alarm would be dropped. */
function topicKey({ names }: Installation): Resource {
  return {
    Type: "AWS::KMS::Key",
    Properties: {
      Description: `Encrypts the alarms of ${names.stack}`,
      // It guards nothing once the topic is gone.
      PendingWindowInDays: 7,
      KeyPolicy: policy([
        // KMS refuses a policy that would lock the account out. In a key's policy, * is that key alone.
        { Effect: "Allow", Principal: { AWS: ACCOUNT }, Action: "kms:*", Resource: "*" },
        {
          Effect: "Allow",
          Principal: { Service: "cloudwatch.amazonaws.com" },
          Action: ["kms:Decrypt", "kms:GenerateDataKey*"],
          Resource: "*",
        },
      ]),
    },
  };
}

function ownTopic(installation: Installation): Resources {
  const { config, names } = installation;
  const { alarms, kmsKeyArn } = config.aws;
  if (alarms.topicArn !== undefined) return {};
  return {
    ...(kmsKeyArn === undefined && { [TOPIC_KEY]: topicKey(installation) }),
    [TOPIC]: {
      Type: "AWS::SNS::Topic",
      Properties: { TopicName: names.member("alarms"), KmsMasterKeyId: kmsKeyArn ?? ref(TOPIC_KEY) },
    },
    [`${TOPIC}Policy`]: {
      Type: "AWS::SNS::TopicPolicy",
      Properties: {
        Topics: [ref(TOPIC)],
        PolicyDocument: policy([
          {
            Effect: "Allow",
            Principal: { Service: "cloudwatch.amazonaws.com" },
            Action: "sns:Publish",
            Resource: ref(TOPIC),
            Condition: {
              ArnLike: { "aws:SourceArn": localArn("cloudwatch", `alarm:${names.stack}_*`) },
              StringEquals: { "aws:SourceAccount": ACCOUNT },
            },
          },
        ]),
      },
    },
  };
}

/** Where the alarms' notices go: the topic, unless it is the user's, and its subscribers. */
export function topicResources(installation: Installation): Resources {
  const resources = ownTopic(installation);
  for (const email of installation.config.aws.alarms.emails) {
    // By address, not by position: removing one must not make the others confirm again.
    resources[`AlarmEmail${createHash("sha256").update(email).digest("hex").slice(0, 12)}`] = {
      Type: "AWS::SNS::Subscription",
      Properties: { TopicArn: alarmTopic(installation), Protocol: "email", Endpoint: email },
    };
  }
  return resources;
}
