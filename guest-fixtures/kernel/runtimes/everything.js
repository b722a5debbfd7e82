// Worker threads, child processes, HTTP on loopback and a WebAssembly trap.
const { execSync, spawn } = require("child_process");
const { once } = require("events");
const http = require("http");
const { Worker, isMainThread, parentPort, workerData } = require("worker_threads");

// A function that loads from the address it is given, in one page of memory.
const LOADER = "0061736d0100000001060160017f017f030201000503010001070801046c6f616400000a0901070020002802000b";

async function main() {
  const workers = [1e5, 2e5].map((workerData) => once(new Worker(__filename, { workerData }), "message"));
  console.log((await Promise.all(workers)).flat());

  console.log(execSync("echo shell | tr a-z A-Z").toString().trim());
  const child = spawn("cat");
  child.stdin.end("through cat");
  console.log((await once(child.stdout, "data")).toString());

  const server = http.createServer((request, response) => response.end(`you asked for ${request.url}`));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const [response] = await once(http.get({ host: "127.0.0.1", port: server.address().port, path: "/this" }), "response");
  console.log((await once(response, "data")).toString());
  server.close();

  const { load } = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(LOADER, "hex"))).exports;
  try {
    console.log(load(0));
    load(1 << 20);
  } catch (error) {
    console.log(error.message);
  }
}

if (isMainThread) {
  main();
} else {
  let sum = 0;
  for (let i = 0; i < workerData; i++) sum += i % 7;
  parentPort.postMessage(sum);
}
