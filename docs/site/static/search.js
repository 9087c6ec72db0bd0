// Lists the sections that contain every word of the query. text_search.py writes SECTIONS.
const query = new URLSearchParams(location.search).get("q") ?? "";
const words = query.toLowerCase().split(/\s+/).filter(Boolean);

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children); // a string stays text
  return made;
}

function relevance({ title, text }) {
  const count = (word) => text.toLowerCase().split(word).length - 1;
  const inTitle = words.filter((word) => title.toLowerCase().includes(word)).length;
  return Math.min(...words.map(count)) * (1 + 10 * inTitle);
}

function result({ page, title, file, anchor, text }) {
  const start = text.toLowerCase().indexOf(words[0]);
  const end = start + words[0].length;
  const link = element("a", page === title ? page : `${page} › ${title}`);
  link.href = `${file}?highlight=${encodeURIComponent(query)}#${anchor}`;
  const before = text.slice(Math.max(0, start - 70), start);
  const match = element("mark", text.slice(start, end));
  return element("li", link, element("p", `…${before}`, match, `${text.slice(end, end + 90)}…`));
}

if (words.length) {
  const found = SECTIONS.filter(relevance).sort((a, b) => relevance(b) - relevance(a));
  document.querySelector("main input[name=q]").value = query;
  document.getElementById("summary").textContent = `Sections that match: ${found.length}.`;
  document.getElementById("results").append(...found.map(result));
}
