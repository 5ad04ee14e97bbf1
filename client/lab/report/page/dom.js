/* Makes elements. A string only ever becomes a text node, so no name can turn into markup. */

const SVG_TAGS = ["svg", "line", "rect", "text", "title"];

export const byId = (id) => document.getElementById(id);

/* Children may be strings, nodes or arrays of them. Empty ones are left out. */
export function element(tag, attributes, ...children) {
  const node = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);

  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else node.setAttribute(key, value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/* Isolated, so that a name written from right to left leaves the words around it in order. */
export const nameOf = (thing) => element("bdi", {}, thing.name);

export const small = (...children) => element("small", {}, children);

const STYLED_COLOURS = 20;
const GOLDEN_RATIO = 0.618034;

/*
 * The name of a colour in the style sheet or, once those are used up, a colour of the queue's own.
 * Hues near vermilion are left out, because vermilion means a miss.
 */
export function colourOf({ colour }) {
  const hue = 50 + 295 * ((colour * GOLDEN_RATIO) % 1);
  const tone = ["70% 36%", "60% 70%", "75% 52%"][colour % 3];

  return colour < STYLED_COLOURS ? `queue-${colour}` : `hsl(${hue.toFixed(1)} ${tone})`;
}

export const colourStyle = (queue) =>
  `--colour: ${queue.colour < STYLED_COLOURS ? `var(--${colourOf(queue)})` : colourOf(queue)}`;

export function queueLabel(queue) {
  return [element("i", { class: "swatch", style: colourStyle(queue) }), nameOf(queue)];
}

/* A row with two lines of words on the left, and a drawing on the right. */
export function laneRow(title, subtitle, drawing) {
  const label = element("div", { class: "label" }, element("span", {}, title), small(subtitle));

  label.title = Array.from(label.children, (line) => line.textContent).join("\n");
  return element("div", { class: "lane" }, label, drawing);
}

/* From [term, description] pairs. Those with no description are left out. */
export function definitions(pairs) {
  const entry = ([term, description]) =>
    element("div", {}, element("dt", {}, term), element("dd", {}, description));

  return element("dl", {}, pairs.filter((pair) => pair[1]).map(entry));
}
