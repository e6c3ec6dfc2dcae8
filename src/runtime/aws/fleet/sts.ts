// Imported on demand. Importing the package itself that way would bundle all of its commands.
export { AssumeRoleCommand, STSClient } from "@aws-sdk/client-sts";
