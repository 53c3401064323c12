"""The page's looks. A narrow screen shows either the list of rooms or one room."""

STYLE = """
:root {
  color-scheme: light dark;
  --paper: light-dark(#fff, #15181e);
  --shade: light-dark(#f2f4f7, #1e232b);
  --line: light-dark(#dde1e8, #313844);
  --ink: light-dark(#1a2029, #e7eaf0);
  --faint: light-dark(#5f6b7c, #98a2b3);
  --accent: #0b7285;
}
* { box-sizing: border-box; margin: 0; min-width: 0 }
[hidden] { display: none !important }
body {
  display: grid; height: 100dvh; font: 16px/1.4 system-ui, sans-serif;
  color: var(--ink); background: var(--paper);
}
h1 { font-size: 1.35rem }
h2 { font-size: 1.05rem }
h2, nav span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
small, #me, #members, #door p, #nowhere { color: var(--faint) }
input, button { padding: .55rem .85rem; border-radius: .6rem; font: inherit; color: inherit }
input { width: 100%; border: 1px solid var(--line); background: var(--paper) }
button { flex: none; border: 0; color: #fff; background: var(--accent); cursor: pointer }
.quiet, nav div button { color: inherit; background: none }
.quiet:hover, nav div button:hover { background: var(--line) }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 1px }
header, form { display: flex; align-items: center; gap: .5rem }

#door { display: grid; gap: .9rem; width: min(22rem, 88vw); margin: auto }
#door h1 { font-size: 2rem }
#door .quiet { border: 1px solid var(--line) }
#problem {
  position: fixed; inset: 4.5rem 1rem auto; width: fit-content; margin: auto; padding: .7rem;
  border-radius: .6rem; color: #fff; background: #b42318; pointer-events: none;
}

#chat { display: grid; grid-template: 100dvh / 19rem 1fr }
nav { display: flex; flex-flow: column; gap: .75rem; padding: .75rem; background: var(--shade) }
nav h1 { margin: 0 auto 0 .85rem; flex: none }
nav > div { flex: 1; overflow-y: auto }
nav > div:empty::after { display: block; padding: .55rem .85rem; color: var(--faint) }
#rooms:empty::after { content: "No rooms yet." }
#hits:empty::after { content: "Nothing found." }
nav div button { display: flex; justify-content: space-between; width: 100%; text-align: left }
nav div [aria-current=true] { background: var(--line); font-weight: 600 }
#hits button { display: grid; justify-content: stretch }
.unread {
  flex: none; padding: 0 .5rem; border-radius: 1rem; font-size: .8rem; line-height: 1.75;
  color: #fff; background: var(--accent);
}

#nowhere { margin: auto }
#nowhere:has(+ :not([hidden])), #back { display: none }
main { display: flex; flex-direction: column }
main header { padding: .6rem 1rem; border-bottom: 1px solid var(--line); gap: .1rem }
main header > div { flex: 1 }
#members { display: flex; gap: .7rem; font-size: .85rem; overflow-x: auto }
#members span { flex: none }
#members span::before { content: "● "; color: var(--line) }
#members .online::before { color: #2f9e44 }
#say { padding: .75rem 1rem; border-top: 1px solid var(--line) }

/* In reverse, it stays at the newest message unless the reader has scrolled away. */
#scroll { flex: 1; display: flex; flex-direction: column-reverse; overflow-y: auto; padding: 1rem }
#messages { display: grid; gap: .8rem }
article { display: grid; gap: .2rem; justify-self: start; justify-items: start; max-width: 85% }
article small { font-size: .75rem }
article small b { margin-right: .5rem }
article p, article button {
  max-width: 40rem; padding: .5rem .85rem; border-radius: 1rem; text-align: left;
  color: inherit; background: var(--shade); white-space: pre-wrap; overflow-wrap: anywhere;
}
article button { text-decoration: underline }
article img { max-width: 100%; max-height: 16rem; border-radius: 1rem }
.mine { justify-self: end; justify-items: end }
.mine p, .mine button { color: #fff; background: var(--accent) }

@media (max-width: 44rem) {
  #chat { grid-template-columns: 1fr }
  #nowhere, #chat:has(main:not([hidden])) nav { display: none }
  #back { display: block }
  main header, #say { padding-inline: .5rem }
}
"""
