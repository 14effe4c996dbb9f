// Links and CSS show a kernel's section. This adds the highlights, the search and the zoom.
const canvas = document.querySelector("main");
const picture = canvas.querySelector("svg");
const search = document.getElementById("search");
const cards = [...picture.querySelectorAll(".card")];
const SMALLEST_LEGIBLE = 0.7;

function choose() {
  const id = location.hash.slice(1);
  const card = document.getElementById(`card-${id}`);
  for (const each of picture.querySelectorAll(".chosen")) each.classList.remove("chosen");
  if (!card) return;
  for (const each of [card, ...picture.getElementsByClassName(id)]) each.classList.add("chosen");
  card.scrollIntoView({ block: "nearest", inline: "nearest" });
  document.querySelector("aside").scrollTop = 0;
}

function find() {
  const wanted = search.value.toLowerCase();
  for (const card of cards) {
    const ops = document.querySelector(`${card.getAttribute("href")} .ops`);
    card.classList.toggle("faded", !ops.textContent.toLowerCase().includes(wanted));
  }
  if (wanted) picture.querySelector(".card:not(.faded)")?.scrollIntoView({ block: "center" });
}

function zoom(factor) {
  const x = canvas.scrollLeft + canvas.clientWidth / 2;
  const y = canvas.scrollTop;
  picture.setAttribute("width", picture.getAttribute("width") * factor);
  canvas.scrollTo(x * factor - canvas.clientWidth / 2, y * factor);
}

addEventListener("hashchange", choose);
search.addEventListener("input", find);
document.getElementById("smaller").addEventListener("click", () => zoom(0.8));
document.getElementById("larger").addEventListener("click", () => zoom(1.25));
zoom(Math.max(SMALLEST_LEGIBLE, Math.min(1, canvas.clientWidth / picture.getAttribute("width"))));
canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
choose();
