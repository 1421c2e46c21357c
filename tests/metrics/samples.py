"""A model-written test set with two references."""

HYPOTHESES = [
    "The night train leaves at 9.30 from platform 0 every day.",
    "Could you call me a taxi, please?",
    "",
    "My room is on the the the third floor & has no window.",
    "The museum is closed on Mondays, but the garden is open.",
    "Tickets cost 3-4 euros.",
]
REFERENCES = [
    [
        "The night train leaves from platform 0 every day at 9.30.",
        "Could you please call a taxi for me?",
        "Thank you.",
        "My room is on the third floor and has no window.",
        "The museum is closed on Mondays, but the garden stays open.",
        "tickets cost 3-4 euros each.",
    ],
    [
        "Every day, the sleeper leaves at 9.30 from platform 0 as usual.",
        "Would you call me a taxi, please?",
        "Thanks a lot!",
        "The room I have on the third floor has no window.",
        "On Mondays the Museum is shut, although the garden is open.",
        "A ticket is 3 or 4 euros.",
    ],
]
