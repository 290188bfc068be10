// Shows the view that the address names, and keeps it up to date.

import { addressOf, link, place, update } from "./elements.js";
import * as views from "./views.js";

const REFRESH_MS = 1000;
const HEALTH_REFRESH_MS = 2000;
const TABS = { cluster: "Cluster", keys: "Keys", shards: "Shards", queues: "Queues" };

const find = (selector) => document.querySelector(selector);
const token = new URLSearchParams(location.search).get("token");
let report = null;
let turn = 0;

async function ask(name, parts, method = "GET") {
  const query = new URLSearchParams({ token, tenant: place().tenant ?? "", ...parts });
  const reply = await fetch(`api/${name}?${query}`, { method }).catch(() => {
    throw new Error("the console's process does not answer");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

function complain(text) {
  Object.assign(find("#problem"), { textContent: text, hidden: !text });
  find("main").classList.toggle("stale", Boolean(text));
}

async function followHealth() {
  const health = find("#health");
  try {
    report = { ...(await ask("cluster", {})), failure: "" };
    const isWell = report.can_commit && !report.problems.length && !report.warnings.length;
    const state = isWell ? "healthy" : report.can_commit ? "degraded" : "down";
    Object.assign(health, { textContent: state, className: `pill ${state}` });
    if (report.caller) {
      find("#caller").textContent = `${report.caller.name} (${report.caller.role})`;
      find("#tenant").hidden = report.caller.role !== "admin";
      find("#tenant input").placeholder = report.caller.tenant;
    }
  } catch (error) {
    report = { ...report, failure: error.message };
    Object.assign(health, { textContent: "unknown", className: "pill down" });
  }
  setTimeout(followHealth, HEALTH_REFRESH_MS);
}

async function elementsFor(here) {
  if (here.view === "key" || (Object.hasOwn(TABS, here.view) && here.view !== "cluster")) {
    return views[here.view](ask, here, report?.caller);
  }
  if (report.failure) throw new Error(report.failure);
  return views.cluster(report);
}

// An answer that comes after the user has moved on is dropped, and so is its next refresh.
async function show(mine) {
  const [elements, failure] = await elementsFor(place()).then((made) => [made], (error) => [null, error]);
  if (mine !== turn) return;
  if (elements) update(find("main"), elements.filter(Boolean));
  complain(failure?.message);
  setTimeout(() => mine === turn && show(mine), REFRESH_MS);
}

function navigate() {
  const { view = "cluster", prefix = "", tenant = "" } = place();
  const current = view === "key" ? "keys" : view;
  const tabs = Object.entries(TABS).map(([name, title]) => link({ view: name }, title, name === current ? "current" : ""));
  find("nav").replaceChildren(...tabs);
  find("#prefix").hidden = view !== "keys";
  find("#prefix input").value = prefix;
  find("#tenant input").value = tenant;
  find("main").replaceChildren();
  show(++turn);
}

function offerToBreak({ key, label, owner, fence }) {
  const dialog = find("dialog");
  find("#question").textContent = `${owner} holds ${label}, with fence ${fence}.`;
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue === "break") ask("break", { key, fence }, "POST").catch((error) => alert(error.message));
  };
  dialog.showModal();
}

find("main").onclick = ({ target }) => {
  if (target.id === "break") offerToBreak(target.dataset);
};
find("#prefix input").oninput = ({ target }) => {
  history.replaceState(null, "", addressOf({ view: "keys", prefix: target.value }));
  show(++turn);
};
find("#tenant input").onchange = ({ target }) => {
  location.hash = addressOf({ ...place(), tenant: target.value.trim() });
};
addEventListener("hashchange", navigate);
await followHealth();
navigate();
