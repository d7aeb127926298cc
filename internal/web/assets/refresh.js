// Renews a live page while it is in view. A page that was slow to make is asked for less often.
let timer;

async function refresh() {
  clearTimeout(timer);
  if (document.hidden || !document.querySelector("main[data-live]")) return;
  const started = performance.now();
  try {
    if (getSelection().isCollapsed) await renew();
    document.getElementById("stale").hidden = true;
  } catch {
    document.getElementById("stale").hidden = false;
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.min(Math.max(3000, 20 * (performance.now() - started)), 60000));
}

async function renew() {
  // Not location.href, which fetch refuses if it holds the token.
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const shown of document.querySelectorAll("details[id]")) page.getElementById(shown.id)?.toggleAttribute("open", shown.open);
  document.querySelector("main").replaceWith(page.querySelector("main"));
}

document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, 3000);
