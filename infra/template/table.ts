import { TABLE } from "../../src/runtime/aws/names.ts";
import type { Installation } from "../installation.ts";
import { type Resources, TABLE_ID } from "./cloudformation.ts";

/** Nothing else refers to the table but by its name, so an existing one simply stays out of the template. */
export function tableResources({ config, names }: Installation): Resources {
  const { existingTable, kmsKeyArn } = config.aws;
  if (existingTable) return {};
  return {
    [TABLE_ID]: {
      Type: "AWS::DynamoDB::Table",
      // Plain Retain would leave an empty table in the way after a first deploy that failed.
      DeletionPolicy: "RetainExceptOnCreate",
      UpdateReplacePolicy: "Retain",
      Properties: {
        TableName: names.table,
        BillingMode: "PAY_PER_REQUEST",
        AttributeDefinitions: [
          { AttributeName: TABLE.partitionKey, AttributeType: "S" },
          { AttributeName: TABLE.sortKey, AttributeType: "S" },
        ],
        KeySchema: [
          { AttributeName: TABLE.partitionKey, KeyType: "HASH" },
          { AttributeName: TABLE.sortKey, KeyType: "RANGE" },
        ],
        TimeToLiveSpecification: { AttributeName: TABLE.timeToLive, Enabled: true },
        PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
        // True with no key would choose aws/dynamodb, whose use is billed. False is DynamoDB's own key, not
        // plain text, and is spelled out so that an update moves a table that was on aws/dynamodb.
        SSESpecification: kmsKeyArn
          ? { SSEEnabled: true, SSEType: "KMS", KMSMasterKeyId: kmsKeyArn }
          : { SSEEnabled: false },
      },
    },
  };
}
