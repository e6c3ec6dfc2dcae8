import { GetFunctionUrlConfigCommand, LambdaClient } from "@aws-sdk/client-lambda";
import { ShardloopError } from "../../base/errors.ts";
import { awsCall, clientConfig } from "./calls.ts";
import type { StackNames } from "./names.ts";
import type { AwsTarget } from "./open.ts";

export interface AdmissionUrl {
  /** With no slash at its end. */
  readonly url: string;
  /** Whether an API server may call it, which cannot sign a request. */
  readonly isOpen: boolean;
}

/** The URL of a deployed stack's admission function, with the caller's credentials. */
export async function findAdmissionUrl(
  { admission: FunctionName }: Pick<StackNames, "admission">,
  { stage: _, ...client }: AwsTarget,
): Promise<AdmissionUrl> {
  const lambda = new LambdaClient(clientConfig(client));
  const reply = lambda
    .send(new GetFunctionUrlConfigCommand({ FunctionName }))
    .finally(() => lambda.destroy());
  try {
    const found = await awsCall("lambda:GetFunctionUrlConfig", `the function ${FunctionName}`, reply);
    return { url: (found.FunctionUrl ?? "").replace(/\/+$/, ""), isOpen: found.AuthType === "NONE" };
  } catch (cause) {
    if (!(cause instanceof ShardloopError && cause.code === "AWS_NOT_FOUND")) throw cause;
    throw new ShardloopError(
      "AWS_NO_ADMISSION",
      `This account has no function ${FunctionName} with a URL in ${client.region}. Deploy this config first, or check cluster.name, --stage, --region and AWS_PROFILE.`,
      { cause },
    );
  }
}
