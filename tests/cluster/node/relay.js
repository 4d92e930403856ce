// Usage: node relay.js ioredis|node-redis PORT...
//
// Appends each line of standard input, and prints every entry as a blocked reader gets it. Both
// clients find their member through their own Sentinel support. With $BATON_TLS_CA, ioredis logs in
// over TLS, as $BATON_USER with $BATON_PASSWORD.
"use strict";

const fs = require("node:fs");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");

const NAME = "log";
const [library, ...ports] = process.argv.slice(2);
const members = ports.map((port) => ({ host: "127.0.0.1", port: Number(port) }));

function note(error) {
  console.error(String(error));
}

function loginOptions() {
  const { BATON_TLS_CA, BATON_USER: username, BATON_PASSWORD: password } = process.env;
  if (!BATON_TLS_CA) return {};
  const tls = { ca: fs.readFileSync(BATON_TLS_CA) };
  return {
    username, password, tls, enableTLSForSentinelMode: true,
    sentinelUsername: username, sentinelPassword: password, sentinelTLS: tls,
  };
}

// It sends unanswered commands again by itself.
async function openIoredis() {
  const Redis = require("ioredis");
  const client = new Redis({
    sentinels: members, name: NAME, failoverDetector: true, ...loginOptions(),
  });
  client.on("error", note);
  return {
    append: (id, text) => client.xadd(NAME, "IDMP", library, id, "*", "data", text),
    batch: (texts) => client.multi(texts.map((text) => ["xadd", NAME, "*", "data", text])).exec(),
    read: async (after) => {
      const [[, entries]] = await client.xread("BLOCK", 0, "STREAMS", NAME, after);
      return entries.map(([id, fields]) => [id, fields[1]]);
    },
  };
}

async function openNodeRedis() {
  const client = require("redis").createSentinel({ name: NAME, sentinelRootNodes: members });
  client.on("error", note);
  await client.connect();
  return {
    append: (id, text) => client.xAdd(NAME, "*", { data: text }, { IDMP: { pid: library, iid: id } }),
    batch: (texts) =>
      texts.reduce((multi, data) => multi.xAdd(NAME, "*", { data }), client.multi()).exec(),
    read: async (after) => {
      const [{ messages }] = await client.xRead({ key: NAME, id: after }, { BLOCK: 0 });
      return messages.map(({ id, message }) => [id, message.data]);
    },
  };
}

// A library may fail the call that was under way when its connection broke.
async function persist(call) {
  for (let tries = 1; ; tries++) {
    try {
      return await call();
    } catch (error) {
      if (tries === 5) throw error;
      note(error);
      await sleep(100);
    }
  }
}

async function follow(client) {
  for (let position = "0"; ; ) {
    for (const [id, text] of await persist(() => client.read(position))) {
      console.log(id, text);
      position = id;
    }
  }
}

async function main() {
  const open = library === "ioredis" ? openIoredis : openNodeRedis;
  const writer = await open();
  follow(await open());
  await writer.batch(["first", "second"]);
  let count = 0;
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const id = String(count++);
    await persist(() => writer.append(id, line));
  }
  process.exit(0);
}

main();
