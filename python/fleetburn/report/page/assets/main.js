// Reads the fleet, draws the page, and follows links of the form #host-NUMBER[-GPU].
// A link to #figures-NUMBER[-GPU] leads to that host's probes and its comparison with a baseline.

let hostView;
let figureView; // set only if the run has probes or a baseline

function parseLink(link) {
  const [, number, slot] = link.match(/^#(?:host|figures)-(\d+)(?:-(\d+))?$/) ?? [];
  return [number, slot].map((part) => part && Number(part));
}

function goTo(link) {
  if (location.hash === link) followLink();
  else location.hash = link;
}

async function followLink() {
  const [number, slot] = parseLink(location.hash);
  if (!hostView.hosts[number]) return;
  hideTip();
  const ofFigures = location.hash.startsWith("#figures") && figureView?.holds(number);
  await (ofFigures ? figureView : hostView).show(number, slot);
  byId(ofFigures ? "figures" : "host").scrollIntoView();
}

async function readFleet() {
  const { content: fleet } = await unpack("fleet");
  fleet.hosts.forEach((host, number) => {
    host.number = number;
    for (const gpu of host.gpus) gpu.rates = [];
  });
  for (const spread of fleet.spreads) {
    spread.rates.forEach((rate, n) => {
      gpuAt(fleet.hosts[spread.hosts[n]], spread.gpus[n]).rates.push({ spread, rate });
    });
  }
  return fleet;
}

function redrawOnResize() {
  const main = document.querySelector("main");
  let width = main.clientWidth;
  addEventListener("resize", () => {
    if (main.clientWidth === width) return;
    width = main.clientWidth;
    hostView.show(hostView.number, hostView.slot);
    figureView?.draw();
  });
}

async function main() {
  addEventListener("beforeprint", () => {
    for (const folded of document.querySelectorAll("details")) folded.open = true;
  });
  const fleet = await readFleet();
  if (!fleet.hosts.length) return;
  hostView = new HostView(fleet.hosts);
  const worst = Object.keys(SIGNS).map((verdict) => fleet.hosts.find((h) => h.verdict === verdict));
  await hostView.show(worst.find(Boolean).number);
  const figures = byId("figures") && (await unpack("figures-fleet")).content;
  if (figures) figureView = new FigureView(fleet.hosts, figures);
  drawMaps(fleet, figures ? changeMeasures(fleet.hosts, figures) : []);
  drawSpreads(fleet);
  redrawOnResize();
  performance.mark("drawn");
  addEventListener("hashchange", followLink);
  // The browser sends no hashchange event for a link to the current address.
  addEventListener("click", ({ target, defaultPrevented }) => {
    if (!defaultPrevented && target.hash && target.hash === location.hash) followLink();
  });
  await followLink();
}

main().then(
  () => (document.body.dataset.state = "ready"),
  (error) => {
    document.body.dataset.state = "broken";
    byId("trouble").hidden = false;
    byId("trouble").textContent = `This browser could not draw the charts: ${error}`;
    throw error;
  },
);
