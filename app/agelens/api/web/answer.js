// One face's answer, in words.

import { counted, create, element } from "./page.js";

const FLAGS = { small: "small face", blurry: "blurry", profile: "in profile", cut_off: "cut off" };
const DOUBTFUL_GENDER = 0.75;
// Rounding must not turn an estimate into a certainty.
const percent = (chance) => (chance > 0.99 ? ">99%" : chance < 0.01 ? "<1%" : `${Math.round(100 * chance)}%`);
const onScale = (years) => Math.min(years, 100);

export function showAnswer({ age, gender, flags }, index) {
  const years = Math.round(age.years);
  element("number").textContent = index + 1;
  element("years").textContent = counted(years, "year");
  element("gender").textContent = gender.confidence < DOUBTFUL_GENDER ? `perhaps ${gender.label}` : gender.label;
  element("flags").textContent = flags.length ? `Less sure: ${flags.map((flag) => FLAGS[flag] ?? flag).join(", ")}` : "";
  Object.assign(element("range").style, { left: `${onScale(age.low)}%`, right: `${100 - onScale(age.high)}%` });
  element("point").style.left = `${onScale(age.years)}%`;
  const chances = [
    [age.coverage, `the real age is from ${Math.round(age.low)} to ${Math.round(age.high)}`],
    [age.confidence, `it is within 5 years of ${years}`],
    ...age.at_least.map((each) => [each.probability, `this person is ${each.age} or older`]),
    [gender.confidence, `they appear ${gender.label}`],
  ];
  const row = ([chance, claim]) => [create("dt", { textContent: percent(chance) }), create("dd", { textContent: `chance that ${claim}` })];
  element("chances").replaceChildren(...chances.flatMap(row));
}
