// Runs Perfetto's own engine, which is built as a web worker, under Node.
// Usage: node trace_processor.js FOLDER_OF_THE_ENGINE <requests >replies
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], path.basename(name)));

Object.assign(globalThis, {
  self: globalThis,
  location: { href: "worker:/" },
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(_, name) {
      this.response = read(name);
    }
    send() {}
  },
});
// It refuses to start if it sees Node.
vm.runInThisContext(`(function (process) {${read("engine_bundle.js")}\n})`)();

setImmediate(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  self.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});
