// Tells VS Code how to start the adapter. Everything else is in package.json.
const vscode = require("vscode");

exports.activate = (context) => {
  const factory = {
    createDebugAdapterDescriptor({ workspaceFolder }) {
      const path = vscode.workspace.getConfiguration("warpstep", workspaceFolder).get("path");
      return new vscode.DebugAdapterExecutable(path, ["dap"], { cwd: workspaceFolder?.uri.fsPath });
    },
  };
  context.subscriptions.push(vscode.debug.registerDebugAdapterDescriptorFactory("warpstep", factory));
};
