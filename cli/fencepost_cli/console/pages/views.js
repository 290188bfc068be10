// Each view asks for what it needs, and gives the elements that show it.

import { card, count, element, facts, faint, link, size, span, table } from "./elements.js";

const STORY_REFRESH_MS = 10_000;
const GOLDEN_ANGLE = 137.5;

const fromNow = (unixSeconds) => unixSeconds - Date.now() / 1000;
const keyLink = ({ key, label }) => link({ view: "key", key }, label, "code");
const pairs = (mapping) => Object.entries(mapping).map((pair) => pair.join("=")).join(", ");
const holder = (lease) => lease.owner || "(broken)";

export function cluster(report) {
  const advice = [report.why_not, ...report.problems, ...report.warnings].filter(Boolean);
  const voters = report.voters.map((voter) => {
    const role = voter.role ?? (voter.empty ? "empty" : "unreachable");
    const cells = [voter.name, voter.address, element("span", { className: `pill ${role}` }, role)];
    if (!voter.reachable) return [...cells, "", "", ""];
    const disk = `${size(voter.disk_bytes)} used, ${size(voter.disk_free_bytes)} free`;
    return [...cells, count(voter.lag), disk, `expires in ${span(fromNow(voter.certificate_expires))}`];
  });
  return [
    advice.length > 0 && card("Needs attention", element("ul", { id: "advice" }, advice.map((text) => element("li", {}, text)))),
    card(`Voters of ${report.name ?? "the cluster"}`, table(["Voter", "Address", "Role", "Lag", "Disk", "Certificate"], voters)),
    report.history && history(report),
  ];
}

function history({ history, writes_per_second, backed_up_at, format }) {
  const max = history.history_bytes || history.bound_entries + history.room;
  const value = history.history_bytes ? history.used_bytes : history.bound_entries;
  const extent = history.history_bytes ? `${size(value)} of ${size(max)}` : `${count(value)} of ${count(max)} receipts`;
  return card("History", facts({
    Fill: [element("meter", { max, value, high: 0.8 * max, optimum: 0 }), ` ${extent}`],
    Writes: `${count(writes_per_second)} a second, of ${count(history.limits.sustained_rate)} that it can sustain`,
    Retention: span(history.limits.retention),
    "Last backup": backed_up_at ? `${span(-fromNow(backed_up_at))} ago` : "none is known",
    Format: String(format),
  }));
}

export async function keys(ask, { prefix = "", after = "" }) {
  const { entries, resume_after } = await ask("keys", { prefix, after });
  const rows = entries.map((entry) => {
    if (entry.is_folder) return [link({ view: "keys", prefix: entry.key }, entry.label, "code folder"), "", "", ""];
    const { record, lease } = entry;
    const content = element("span", { className: "code preview" }, record?.content ?? "");
    return [keyLink(entry), content, lease ? holder(lease) : "", lease ? span(lease.time_left) : ""];
  });
  const up = prefix && link({ view: "keys", prefix: prefix.replace(/[^/]*\/?$/, "") }, "Up");
  const next = resume_after && link({ view: "keys", prefix, after: resume_after }, "Next page");
  return [card(
    "Keys",
    rows.length ? table(["Key", "Record", "Holder", "Lease left"], rows) : faint("No key is here."),
    element("p", { className: "links" }, up, next),
  )];
}

let lastStory = {};

// A story is read from all the kept events, so it is asked for again only when there is news.
function storyOf(ask, found, tenant) {
  const about = JSON.stringify([tenant, found.key]);
  const state = JSON.stringify([found.record?.revision, found.lease?.fence]);
  if (lastStory.about !== about) lastStory = { about };
  const entry = lastStory;
  if (!entry.isAsking && (entry.state !== state || Date.now() - entry.at > STORY_REFRESH_MS)) {
    Object.assign(entry, { state, at: Date.now(), isAsking: true });
    ask("story", { key: found.key })
      .catch((error) => ({ reach: error.message, lines: [], count: 0 }))
      .then((story) => Object.assign(entry, { story, isAsking: false }));
  }
  return entry.story;
}

export async function key(ask, { key, tenant }, caller) {
  const found = await ask("key", { key });
  const { record, lease, children, waiters } = found;
  const story = storyOf(ask, found, tenant);
  return [
    element("h1", { className: "code" }, found.label),
    element("div", { className: "columns" },
      card("Lease", lease ? leaseOf(found, caller) : faint("Nobody holds it.")),
      card("Record", record ? recordOf(record) : faint("It has no record.")),
      card(`Waiters (${count(found.waiter_count)})`, element("ol", { id: "waiters" }, waiters.map((owner) => element("li", {}, owner)))),
      card(
        `Children (${children.length}${found.has_more_children ? "+" : ""})`,
        element("ul", { id: "children" }, children.map((child) => element("li", {}, keyLink(child)))),
      ),
    ),
    card("Story", story ? [
      story.lines.length > 0 && table(["When", "What"], story.lines.toReversed()),
      faint(story.count > story.lines.length ? "`fencepost log` has the earlier lines." : story.reach),
    ] : faint("Reading the events…")),
  ];
}

function leaseOf({ key, label, lease }, caller) {
  const button = element("button", { id: "break", className: "danger" }, "Break lease");
  Object.assign(button.dataset, { key, label, owner: lease.owner, fence: lease.fence });
  return [
    facts({
      Holder: holder(lease),
      Fence: lease.fence,
      "Time left": span(lease.time_left),
      Parent: lease.parent && keyLink(lease.parent),
    }),
    lease.owner !== "" && caller?.role !== "reader" && button,
  ];
}

function recordOf(record) {
  return [
    element("pre", {}, record.content, record.is_cut && "…"),
    facts({
      Size: `${count(record.bytes)} bytes`,
      Generation: count(record.generation),
      Revision: record.revision,
      "Written by": record.owner,
      Expires: record.time_left && `in ${span(record.time_left)}`,
      Ephemeral: record.ephemeral && "it ends with the lease",
      Unique: pairs(record.unique),
      Tags: pairs(record.tags),
      Due: record.due && `in ${span(record.due.after)}, in the queue ${record.due.queue}`,
    }),
  ];
}

const hues = new Map();

function swatch(owner, title) {
  const cell = element("i", { title, className: owner === null ? "free" : "" });
  if (owner === null) return cell;
  if (!hues.has(owner)) hues.set(owner, 210 + hues.size * GOLDEN_ANGLE);
  cell.style.background = `oklch(68% 0.13 ${hues.get(owner) % 360})`;
  return cell;
}

export async function shards(ask, { group = "" }) {
  const found = await ask("shards", { group });
  if (!found.group) return [card("Shards", faint("This tenant has no group. `assign` makes one."))];
  const held = Map.groupBy(found.owners, (owner) => owner);
  const legend = [...found.members, ...(held.has(null) ? [null] : [])].map((owner) =>
    element("li", {}, swatch(owner, ""), owner ?? "(free)", element("b", {}, count(held.get(owner)?.length ?? 0))));
  const cells = found.owners.map((owner, number) => swatch(owner, `Shard ${number}: ${owner ?? "free"}`));
  return [card(
    `${count(cells.length)} shards of ${found.group}`,
    element("div", { id: "map", className: cells.length > 1024 ? "fine" : "" }, cells),
    element("ul", { id: "legend" }, legend),
    !found.is_current && faint("This map has lost touch with the cluster, and may be out of date."),
    found.groups.length > 1 && element("p", { className: "links" }, found.groups.map((name) => link({ view: "shards", group: name }, name))),
  )];
}

export async function queues(ask) {
  const found = await ask("queues", {});
  const rows = found.queues.map((queue) =>
    [queue.name, count(queue.waiting), count(queue.due), count(queue.taken), queue.due ? span(queue.late_by) : ""]);
  return [card(
    "Queues",
    rows.length ? table(["Queue", "Waiting", "Due", "Taken", "Late by"], rows) : faint("No queue has a record."),
    found.count > rows.length && faint(`These are the latest of ${count(found.count)}.`),
  )];
}
