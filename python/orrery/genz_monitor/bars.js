// SPDX-License-Identifier: BSD-3-Clause
// The stacked bars of one rank. The page gives it `element` and `data`.
const kinds = ["sender", "sending NIC", "switch", "receiving NIC", "receiver"];
const colours = [7, 4, 0, 2, 3].map((index) => data.colours[index]);

const label = element.appendChild(document.createElement("label"));
label.textContent = "Rank ";
const choice = label.appendChild(document.createElement("select"));
for (const rank of Object.keys(data.ranks)) choice.add(new Option(rank));
choice.value = data.first;
const option = element.appendChild(document.createElement("label"));
option.style.marginLeft = "1rem";
const software = option.appendChild(document.createElement("input"));
software.type = "checkbox";
option.append(" With the waits in MPI, at the sender and the receiver");
const plot = element.appendChild(document.createElement("div"));
plot.className = "bars";

function draw() {
  const bars = [...data.ranks[choice.value]].sort((a, b) => a.start - b.start);
  const traces = kinds.map((name, kind) => ({
    type: "bar", name, x: [], y: [], base: [], text: [], hovertext: [], hoverinfo: "text",
    meta: { x: [] },
    textposition: "inside", insidetextanchor: "middle", textangle: 0,
    marker: { color: colours[kind], line: { color: "white", width: 0.5 } },
  }));
  bars.forEach((bar, place) => {
    let base = 0;
    for (const [kind, where, time] of bar.stays) {
      if (kind % 4 == 0 && !software.checked) continue;
      const trace = traces[kind];
      trace.x.push(place);
      trace.meta.x.push(bar.start);
      trace.y.push(time);
      trace.base.push(base);
      trace.text.push(kind > 0 && kind < 4 ? where.split(":")[0] : "");
      trace.hovertext.push(`${bar.title}<br>${where}<br>${time} µs<br>${bar.status} path`);
      base += time;
    }
  });
  const step = Math.ceil(bars.length / Math.max(plot.clientWidth / 90, 1));
  const tickvals = [...bars.keys()].filter((place) => place % step == 0);
  const [unit, scale] = bars.at(-1).start < 1 ? ["µs", 1e3] : ["ms", 1];
  const ticktext = tickvals.map((place) => String(+(scale * bars[place].start).toPrecision(4)));
  Plotly.react(plot, traces, {
    barmode: "overlay", height: 420, margin: { l: 60, r: 20, t: 30, b: 50 },
    uniformtext: { mode: "hide", minsize: 9 },
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: {
      title: { text: `issued at, ${unit}` }, tickvals, ticktext, automargin: true,
      range: [-0.5, Math.max(bars.length, 4) - 0.5],
    },
    yaxis: { title: { text: "time, µs" }, automargin: true },
  }, { responsive: true, displaylogo: false });
}
choice.onchange = software.onchange = draw;
draw();
