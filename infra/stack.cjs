// `shardloop/stack`: osls finds its plugins with require().
module.exports = require("../dist/infra/plugin.js").StackPlugin;
