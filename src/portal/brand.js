// The company's name, logo and colour, and the choice between light and dark.

import { h, icon } from "./dom.js";
import { remember, remembered } from "./visit.js";

/** @type {import("./types.js").Brand} */
export const brand = { name: "Webhooks", logo: null, accent: null, help_url: null };

const root = document.documentElement;

/** WCAG's relative luminance. @param {number[]} rgb */
function luminance(rgb) {
  const [r, g, b] = rgb.map((c) => (c <= 10 ? c / 3294 : (c / 269 + 0.052) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

/**
 * Moves a colour towards black or white until it reads as text.
 * @param {number[]} rgb @param {0 | 255} towards @param {(luminance: number) => boolean} reads
 */
function readable(rgb, towards, reads) {
  while (!reads(luminance(rgb))) rgb = rgb.map((c) => c + (towards - c) * 0.04);
  return `rgb(${rgb.map(Math.round).join(" ")})`;
}

/** @param {string} accent #rrggbb */
function applyAccent(accent) {
  const rgb = [1, 3, 5].map((at) => parseInt(accent.slice(at, at + 2), 16));
  const [onLight, onDark] = [readable(rgb, 0, (l) => l < 0.14), readable(rgb, 255, (l) => l > 0.33)];
  root.style.setProperty("--accent", accent);
  root.style.setProperty("--on-accent", luminance(rgb) < 0.18 ? "#fff" : "#000");
  root.style.setProperty("--link", `light-dark(${onLight}, ${onDark})`);
}

export async function loadBrand() {
  // Without it the page is plainer, and still works.
  const answer = await fetch(new URL("brand.json", import.meta.url)).then((r) => r.json()).catch(() => null);
  Object.assign(brand, answer);
  if (brand.accent) applyAccent(brand.accent);
  if (brand.logo) document.querySelector("link[rel=icon]")?.setAttribute("href", brand.logo);
}

export function applyTheme() {
  root.dataset.theme = remembered("theme") ?? "";
}

export function themeButton() {
  const toggle = () => {
    const shown = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
    remember("theme", shown === "dark" ? "light" : "dark");
    applyTheme();
  };
  return h("button", { class: "quiet", "aria-label": "Switch between light and dark", onclick: toggle }, icon("theme"));
}

export function brandMark() {
  const logo = brand.logo ? h("img", { src: brand.logo, alt: "" }) : h("span", "monogram", icon("bolt"));
  return h("span", "brand", logo, brand.name);
}
