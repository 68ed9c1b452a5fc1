// The probes' figures, and before and after: of like GPUs, or of one GPU beside its neighbours.
// A figure is a summary from figures.py. Its `before`, `after` and `worse` are [low, middle, high].

const OUTCOMES = {
  regression: { tone: "fail", sign: "✕", word: "worse" },
  unclear: { tone: "warn", sign: "?", word: "unclear" },
  noisy: { tone: "none", sign: "~", word: "too noisy to tell" },
  better: { tone: "pass", sign: "↑", word: "better" },
  same: { tone: "none", sign: "=", word: "within the limit" },
};

const ABOUT = new Map([
  ["rates", "The burn's loads and links. More is better."],
  [
    "probe-pairs",
    "A molecular-dynamics kernel, by the number of atoms. More is better. " +
      "Small systems show the cost of a launch, and large ones the compiled code.",
  ],
  [
    "probe-launch",
    "The time that a call to the driver takes. Less is better. “p99” is the time that one call " +
      "in 100 exceeds, and “busy” means with other work on all CPU cores or on core 0.",
  ],
  [
    "probe-cpu",
    "The CPU time that a launch takes, where less is better, " +
      "and the share of the CPU that is left for other work, where more is.",
  ],
  [
    "probe-overlap",
    "How much of one piece of work is hidden behind another. At 100% they run fully at once.",
  ],
  [
    "probe-copies",
    "Copies between host and GPU, by size. More is better. " +
      "“far” is memory on another NUMA node than the GPU's.",
  ],
]);

const FOUR_DIGITS = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 4,
  maximumSignificantDigits: 4,
});

const amount = (value) =>
  value == null || value >= 1e6 ? rateText(value) : FOUR_DIGITS.format(value);
const brief = (value) => (value == null ? "–" : String(+value.toPrecision(3)));
const outcomeOf = (figures) =>
  Object.keys(OUTCOMES).find((name) => figures.some(({ results }) => results[name]));
const isGrave = ({ results }) => Boolean(results.regression || results.unclear);
const onCurve = ({ size }) => size > 0;
const topicOf = ({ stage, name }) => (name == null ? "rates" : stage);
/** A percentage changes by points. */
const changeUnit = ({ unit }) => (unit === "%" ? "\u00a0points" : "%");

function changeText(figure, worse) {
  if (worse == null) return "–";
  const way = worse ? `\u00a0${worse > 0 ? "worse" : "better"}` : "";
  return `${fixed(Math.abs(worse), 1)}${changeUnit(figure)}${way}`;
}

/** By the number of GPUs that got worse, and then by how many limits worse the worst is. */
function worstFirst(a, b) {
  const more = (of) => of(b) - of(a);
  return (
    more(({ results }) => results.regression ?? 0) ||
    more(isGrave) ||
    more((figure) => worstChange(figure) / figure.limit || 0)
  );
}

/** Groups. Those with a figure past its limit come first; the others keep the order of the run. */
function graveFirst(figures, keyOf) {
  const groups = grouped(figures, keyOf);
  const grave = figures.filter(isGrave).sort(worstFirst).map(keyOf);
  return [...new Set([...grave, ...groups.keys()])].map((key) => groups.get(key));
}

/** Measures for the map: each GPU's worst figure, of all and of each probe. */
function changeMeasures(hosts, { glance }) {
  const topics = new Set();
  for (const host of hosts) {
    for (const gpu of host.gpus) {
      gpu.changes = new Map(Object.entries(glance[host.number]?.[gpu.index] ?? {}));
      for (const topic of gpu.changes.keys()) topics.add(topic);
    }
  }
  const measure = (title, chosen) => ({
    title: `${title}, against the baseline`,
    unit: " limits worse",
    colours: BLUES,
    part: "figures",
    text: (value) => fixed(Math.max(value, 0), value < 9.95 ? 1 : 0),
    ends: (values) => [0, Math.min(Math.max(2, Math.ceil(highest(values))), 5)],
    of(gpu) {
      const own = known(chosen.map((topic) => gpu.changes.get(topic)));
      return own.length ? highest(own) : null;
    },
  });
  const each = [...topics].sort().map((topic) => measure(topic, [topic]));
  return each.length ? [measure("Worst figure", [...topics]), ...each] : [];
}

/** Such as "✕ worse on 3 GPUs". */
function outcomeText({ results }, ofFleet) {
  const name = outcomeOf([{ results }]);
  if (!name) return "not compared";
  const { sign, word } = OUTCOMES[name];
  const gpus = ofFleet && name !== "same" ? ` on ${counted(results[name], "GPU")}` : "";
  return `${sign} ${word}${gpus}`;
}

class FigureView {
  constructor(hosts, { models, hosts: detailed }) {
    Object.assign(this, { hosts, models, detailed, plots: [] });
    const ofModel = ({ card, gpus, worse }) =>
      `${counted(gpus, "GPU")}: ${card}${worse ? ` (${worse.toLocaleString("en")} worse)` : ""}`;
    const group = (label, texts) =>
      make("optgroup", { label }, ...texts.map((text) => make("option", text)));
    const [whose, which] = [byId("whose"), byId("which-gpu")];
    whose.append(
      group("Like GPUs", models.map(ofModel)),
      group("One host", detailed.map((number) => hostLabel(hosts[number]))),
    );
    whose.hidden = models.length === 1 && models[0].gpus === 1;
    whose.onchange = () => {
      const model = models[whose.selectedIndex];
      model ? this.showModel(model) : this.show(detailed[whose.selectedIndex - models.length]);
    };
    which.onchange = () => this.show(this.number, Number(which.value));
    this.showModel(models[0]);
  }

  holds(number) {
    return this.detailed.includes(number);
  }

  showModel({ card, gpus, figures }) {
    this.turn = Symbol();
    byId("which-gpu").hidden = true;
    const title = [card, " ", make("small", counted(gpus, "GPU"))];
    this.shown = { title, figures, ofFleet: gpus > 1, range: gpus > 1 && "lowest to highest GPU" };
    this.draw();
  }

  /** Without a slot, shows the GPU that fared worst. */
  async show(number, slot) {
    const turn = (this.turn = Symbol());
    const { keys, gpus } = (await unpack(`figures-of-${number}`)).content;
    if (turn !== this.turn) return; // something else was asked for meanwhile
    const host = this.hosts[number];
    const all = gpus.map(([index, rows]) => ({
      index,
      card: host.gpus.find((gpu) => gpu.index === index),
      figures: rows.map((row, n) => row && ownFigure(keys[n], row)),
    }));
    const worse = (gpu) => gpu.figures.filter((figure) => figure?.results.regression).length;
    const chosen =
      all.find(({ index }) => index === slot) ?? [...all].sort((a, b) => worse(b) - worse(a))[0];
    const { name, power_limit_w: watts } = chosen.card;
    const like = all.filter(({ card }) => card.name === name && card.power_limit_w === watts);

    this.number = number;
    byId("whose").selectedIndex = this.models.length + this.detailed.indexOf(number);
    const label = (gpu) => `GPU ${gpu.index}${worse(gpu) ? ` (worse in ${worse(gpu)})` : ""}`;
    const which = byId("which-gpu");
    which.replaceChildren(...all.map((gpu) => make("option", { value: gpu.index }, label(gpu))));
    Object.assign(which, { value: chosen.index, hidden: all.length < 2 });
    const link = make("a", { href: linkTo(number, chosen.index) }, "over time");
    const beside = (n) => known(like.map(({ figures }) => figures[n]));
    this.shown = {
      title: [`${host.name}, GPU ${chosen.index} `, make("small", `${name}; `, link)],
      figures: known(chosen.figures.map((figure, n) => figure && among(figure, beside(n)))),
      range: like.length > 1 && "the host's like GPUs",
    };
    this.draw();
  }

  draw() {
    const { title, figures, ofFleet, range } = this.shown;
    const view = byId("figure-view");
    this.plots.forEach((plot) => plot.destroy());
    view.replaceChildren(make("h3", title), figureKey(figures, ofFleet, range));
    this.plots = graveFirst(figures, topicOf).flatMap((all) => {
      const [topic, curves] = [topicOf(all[0]), make("div.curves")];
      const [sized, others] = [all.filter(onCurve), all.filter((each) => !onCurve(each))];
      view.append(
        make(
          "div.topic",
          make("h4", topic),
          make("p.about", ABOUT.get(topic)),
          sized.length > 0 && curves,
          figureRows(others, this.hosts, ofFleet, range),
        ),
      );
      return drawCurves(curves, sized, this.hosts, ofFleet);
    });
  }
}

function figureKey(figures, ofFleet, range) {
  const compared = figures.some(({ before }) => before);
  const curved = figures.some(onCurve);
  const sign = (name, text) => {
    const { tone, sign } = OUTCOMES[name];
    const used = figures.some(({ results }) => results[name]);
    return used && make("span", make(`b.${tone}`, sign), text);
  };
  const [middle, worst] = ofFleet ? [": the median GPU", ", at the worst GPU"] : ["", ""];
  const whiskers = `spread of the repeats${compared ? ", and noise of the change" : ""}`;
  return make(
    "p.key",
    curved && compared && keyLine(COLOURS.soft, "dashed", "before"),
    curved && keyLine(COLOURS.own, "solid", `${compared ? "after" : "this run"}${middle}`),
    !curved && ofFleet && make("span", "The numbers are the median GPU's."),
    range && make("span", make("i.range"), ` ${range}`),
    curved && make("span", make("i.whisker"), ` ${whiskers}`),
    compared && keyLine(COLOURS.fail, "dotted", "the limit"),
    sign("regression", ` worse${worst}`),
    sign("unclear", " past the limit, but it may be noise"),
    curved && compared && make("span", "Under each curve is its change: below zero is worse."),
  );
}

/** The other half of `_row` in figures.py. */
function ownFigure(key, [after, spread, before, worse, limit, noise, result, peer]) {
  if (!result) return { ...key, after, spread, results: {} };
  return { ...key, after, spread, before, worse, limit, noise, peer, results: { [result]: 1 } };
}

/** One GPU's values, each between the lowest and the highest of its host. */
function among(figure, like) {
  const range = (field) => {
    if (!(field in figure)) return null;
    const values = known(like.map((each) => each[field]));
    return values.length ? [lowest(values), figure[field], highest(values)] : [null, null, null];
  };
  return { ...figure, before: range("before"), after: range("after"), worse: range("worse") };
}

const worstChange = ({ worst, worse }) => (worst ? worst[2] : worse?.[1]);
const worstName = ({ worst: [host, gpu] }, hosts) =>
  `${hosts.length > 1 ? `${hosts[host].name}, ` : ""}GPU\u00a0${gpu}`;
const worstLink = ({ worst: [host, gpu] }) => `#figures-${host}-${gpu}`;
