// Logging in, polling, and the header. Paths are relative, so that a reverse proxy may add a prefix.

import { duration, setText } from "./elements.js";
import { drawPanels, forgetPanels } from "./panels.js";
import { drawPools, forgetPools, takeStatus } from "./pools.js";

const INTERVAL = 1000;
const PATIENCE = 10000;
const PROBLEMS = {
  401: "The login failed. The pooler's log says why.",
  429: "Too many attempts. Try again in a few seconds.",
};

const byId = (id) => document.getElementById(id);
const form = byId("login");
const isFrozen = () => byId("freeze").getAttribute("aria-pressed") === "true";

// Unlike a cookie, this is not sent to other ports of the host, nor with requests that other sites cause.
const token = () => sessionStorage.getItem("token");

function request(path, method = "GET", authorization = `Bearer ${token()}`) {
  return fetch(path, { method, headers: { Authorization: authorization }, signal: AbortSignal.timeout(PATIENCE) });
}

function showState(text, level) {
  setText(byId("state"), text);
  byId("state").className = `badge signed-in ${level}`;
  document.title = level === "good" ? "pgcarpool" : `pgcarpool: ${text}`;
}

function showLogin(problem = "") {
  sessionStorage.removeItem("token");
  forgetPools();
  forgetPanels();
  document.body.className = "";
  document.title = "pgcarpool";
  form.hidden = false;
  setText(byId("login-problem"), problem);
  form.elements.user.focus();
}

async function refresh(session) {
  const responses = await Promise.all([request("status"), request("panels")]);
  const [status, panels] = await Promise.all(responses.map((response) => (response.ok ? response.json() : null)));
  if (token() !== session) return;
  if (responses[1].status === 401) return showLogin("The session has ended.");
  if (!status || !panels) throw new Error("the pooler is too busy");
  document.body.className = "has-session";
  showState(status.state, status.process.ready ? "good" : "bad");
  setText(byId("about"), `${location.host} · version ${status.version} · up ${duration(status.time - status.process.start_time_seconds)}`);
  takeStatus(status);
  if (isFrozen()) return;
  drawPools();
  drawPanels(panels);
}

async function poll(session) {
  form.hidden = true;
  while (token() === session) {
    try {
      if (!document.hidden) await refresh(session);
    } catch {
      if (token() !== session) return;
      document.body.className = "has-session is-stale";
      showState("no answer", "bad");
    }
    await new Promise((resolve) => setTimeout(resolve, INTERVAL));
  }
}

async function logIn(event) {
  event.preventDefault();
  const { user, password } = form.elements;
  const credentials = btoa(String.fromCharCode(...new TextEncoder().encode(`${user.value}:${password.value}`)));
  const button = form.querySelector("button");
  button.disabled = true;
  setText(byId("login-problem"), "");
  const response = await request("login", "POST", `Basic ${credentials}`).catch(() => null);
  button.disabled = false;
  password.value = "";
  if (response?.ok) {
    sessionStorage.setItem("token", (await response.json()).token);
    poll(token());
  } else {
    setText(byId("login-problem"), PROBLEMS[response?.status] ?? "The pooler does not answer.");
    password.focus();
  }
}

function logOut() {
  request("logout", "POST").catch(() => {});
  showLogin();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (systemIsDark.matches ? "dark" : "light");

function applyTheme() {
  const theme = localStorage.getItem("theme") ?? systemTheme();
  document.documentElement.dataset.theme = theme;
  setText(byId("theme"), theme === "dark" ? "Light" : "Dark");
}

// Choosing what the system has goes back to following it.
function switchTheme() {
  const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  if (theme === systemTheme()) localStorage.removeItem("theme");
  else localStorage.setItem("theme", theme);
  applyTheme();
}

form.addEventListener("submit", logIn);
byId("log-out").addEventListener("click", logOut);
byId("theme").addEventListener("click", switchTheme);
byId("freeze").addEventListener("click", () => byId("freeze").setAttribute("aria-pressed", !isFrozen()));
byId("filter").addEventListener("input", drawPools);
systemIsDark.addEventListener("change", applyTheme);

byId("unencrypted").hidden = isSecureContext;
applyTheme();
if (token()) poll(token());
else showLogin();
