"""What makes each baseline the method that it is."""

import itertools

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, logsumexp, softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.multioutput import ClassifierChain
from sklearn.svm import LinearSVC

from core_tf.data.labels.targets import Targets
from core_tf.models.baselines.lstm import BiLstm
from core_tf.models.words.svms import word_counts
from core_tf.nn.backend import keras
from core_tf.nn.dropout import seeded_dropout
from tests.support import network

IDS, LENGTHS = tf.constant([[5, 6, 7, 8, 9], [9, 4, 0, 0, 0]]), tf.constant([5, 2])
SUBSETS = np.array(list(itertools.product([0, 1], repeat=3)), np.float32)


def randomised(model, scale=0.7, **options):
    net, random = (
        network(model=model, embedding_size=6, hidden_size=4, filters=3, dropout=0, **options),
        np.random.default_rng(1),
    )
    for name, weight in net.weights.items():
        if name.startswith("head/") or net.kind.family == "word_level":
            weight.assign(random.normal(scale=scale, size=weight.shape))
    return net


def encoded(net, ids=IDS, lengths=LENGTHS):
    return net.encode(net.sequence.join(ids, lengths), training=False)


def fitted_svm(model, labels_of):
    net, random = network(model=model), np.random.default_rng(0)
    texts = random.integers(4, 16, (80, 6))
    tfidf = TfidfTransformer(sublinear_tf=True)
    features = tfidf.fit_transform(word_counts(texts, net.encoder.config.vocab_size))
    targets = labels_of(texts, random)
    net.head.idf.assign(tfidf.idf_.astype(np.float32))
    net.head.fit(features, Targets.from_array(targets), 1.0)
    outputs = net(tf.constant(texts, tf.int32), tf.fill([80], 6))
    net.head.calibrate(outputs["margins"].numpy(), Targets.from_array(targets))
    return (
        features,
        targets,
        {name: value.numpy() for name, value in net(tf.constant(texts, tf.int32), tf.fill([80], 6)).items()},
    )


def linked_labels(texts, random):
    first = (texts == 5).any(axis=1) ^ (random.random(80) < 0.2)
    return np.stack([first, ~first, first & (texts == 7).any(axis=1)], axis=1)


def test_the_chain_feeds_its_predictions_on():
    features, targets, outputs = fitted_svm("cc", linked_labels)
    reference = ClassifierChain(LinearSVC(dual=True, random_state=0)).fit(features, targets)
    np.testing.assert_allclose(outputs["margins"], reference.decision_function(features), atol=1e-2)
    assert (outputs["decoded"][:, 0] != targets[:, 0]).any()
    assert (outputs["decoded"][:, 1] == ~outputs["decoded"][:, 0]).all()  # It follows the slips too.


def test_binary_relevance_is_one_svm_a_label_with_calibrated_scores():
    features, targets, outputs = fitted_svm("br", linked_labels)
    for label in range(3):
        margins = LinearSVC(dual=True).fit(features, targets[:, label]).decision_function(features)
        np.testing.assert_allclose(outputs["margins"][:, label], margins, atol=1e-3)
    assert expit(outputs["logits"]).mean() == pytest.approx(targets.mean(), abs=0.01)


def test_the_powerset_gives_only_sets_that_it_saw():
    features, targets, outputs = fitted_svm("lp", linked_labels)
    sets, classes = np.unique(targets, axis=0, return_inverse=True)
    assert (outputs["decoded"] == sets[LinearSVC(dual=True).fit(features, classes).predict(features)]).all()
    np.testing.assert_allclose(expit(outputs["logits"])[:, :2].sum(axis=1), 1, atol=1e-4)  # Each set has just one.


def test_the_fused_lstm_is_kerass_and_its_own_single_step():
    inputs, layer = tf.random.stateless_normal([2, 5, 3], [0, 0]), BiLstm(4, "lstm")
    states = layer(inputs, LENGTHS)
    reference = keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True))
    reference.build(inputs.shape)
    parts = [part for half in (layer.forward, layer.backward) for part in (half.kernel[:3], half.kernel[3:], half.bias)]
    kerass_gates = np.arange(16).reshape(4, 4)[[0, 2, 1, 3]].ravel()
    reference.set_weights([part.numpy()[..., kerass_gates] for part in parts])
    np.testing.assert_allclose(states[1, :2], reference(inputs[1:, :2])[0], atol=1e-5)
    state = (tf.zeros([2, 4]),) * 2
    for position in range(2):
        state = layer.forward.step(inputs[:, position], state)
    np.testing.assert_allclose(state[0], states[:, 1, :4], atol=1e-5)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("model", ["cnn", "cnn_rnn", "sgm", "lsan", "leam", "bert_labseq", "core"])
def test_each_gradient_is_the_slope_of_the_loss(model):
    """A wrong gradient still learns a little, and passes for a weak baseline."""
    net = randomised(model, 0.5, encoder_dropout=0, attention_dropout=0, recurrent_layers=1, global_embedding=True)
    weights = {name: weight for name, weight in net.weights.items() if name.startswith("head/")}

    def loss():
        return tf.reduce_sum(net.row_losses(IDS, LENGTHS, tf.constant([[1.0, 0, 1], [0, 1, 0]])))

    with tf.GradientTape() as tape:
        value = loss()
    for name, gradient in tape.gradient(value, weights, unconnected_gradients="zero").items():
        direction, length = tf.linalg.normalize(tf.convert_to_tensor(gradient) + 1e-9)
        start, ends = weights[name].numpy(), []
        for step in (2e-3, -2e-3):
            weights[name].assign(start + step * direction)
            ends.append(float(loss()))
        weights[name].assign(start)
        assert (ends[0] - ends[1]) / 4e-3 == pytest.approx(length.numpy().item(), rel=0.03, abs=1e-3), name


def every_sequence(head, inputs):
    """The log-probability of each order of each subset of three labels, `[sequences, rows]`."""
    orders = [order for size in range(4) for order in itertools.permutations(range(3), size)]

    def forced(order):
        tokens = iter([*order, 3])
        return head.unroll(inputs, lambda paths: (paths, tf.fill([2, 1], next(tokens))), 3).log_probability[:, 0]

    return orders, np.array([forced(order) for order in orders])


@pytest.mark.parametrize(
    "options", [{"model": "cnn_rnn"}, {"model": "sgm"}, {"model": "sgm", "global_embedding": True}], ids=str
)
def test_beam_search_finds_what_exhaustive_search_finds(options):
    net = randomised(beam_size=16, **options)
    orders, log_probabilities = every_sequence(net.head, net.head.encode(encoded(net), training=False))
    np.testing.assert_allclose(logsumexp(log_probabilities, axis=0), 0, atol=1e-5)  # So no label can come twice.
    sets = np.array([[label in order for label in range(3)] for order in orders])
    outputs = net(IDS, LENGTHS)
    assert (outputs["decoded"].numpy() == sets[log_probabilities.argmax(axis=0)]).all()
    np.testing.assert_allclose(expit(outputs["logits"]), np.exp(log_probabilities).T @ sets, atol=1e-4)
    losses = net.row_losses(IDS, LENGTHS, tf.constant([[1.0, 0, 1], [0, 0, 0]]))  # In order of frequency.
    np.testing.assert_allclose(-losses, log_probabilities[[orders.index((0, 2)), 0], [0, 1]], atol=1e-5)


def test_a_decoder_stops_at_the_most_labels():
    net = randomised("cnn_rnn", max_labels=2)
    net.head.end.bias.assign([-50.0])
    assert net(IDS, LENGTHS)["decoded"].numpy().sum(axis=1).tolist() == [2, 2]


@pytest.mark.slow
def test_the_policy_gradient_raises_the_reward():
    net, truth = randomised("seq2set", scale=0.7, recurrent_layers=1), np.array([[1, 0, 1], [0, 1, 0]], np.float32)
    weights, optimizer = list(net.weights.values()), keras.optimizers.Adam(0.005)

    def expected_f1():
        orders, log_probabilities = every_sequence(net.head, net.head.encode(encoded(net), training=False))
        sets = np.array([[label in order for label in range(3)] for order in orders])
        return (np.exp(log_probabilities) * 2 * (sets @ truth.T) / (sets.sum(1)[:, None] + truth.sum(1))).sum() / 2

    @tf.function(autograph=False)
    def learn(seed):
        with tf.GradientTape() as tape, seeded_dropout(seed):
            loss = tf.reduce_mean(net.row_losses(*(tf.repeat(part, 16, axis=0) for part in (IDS, LENGTHS, truth))))
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

    before = expected_f1()
    for step in range(300):
        learn(tf.constant([0, step], tf.int64))
    assert expected_f1() > before + 0.25


def test_the_crf_matches_enumeration():
    net = randomised("bert_labseq", encoder_dropout=0, attention_dropout=0)
    potentials = net.head.potentials(encoded(net), training=False).numpy()[:, :, 1]
    tags = SUBSETS.astype(int)
    chances = softmax(
        potentials @ SUBSETS.T + net.head.transitions.numpy()[tags[:, :-1], tags[:, 1:]].sum(axis=1), axis=1
    )
    outputs = net(IDS, LENGTHS)
    np.testing.assert_allclose(expit(outputs["logits"]), chances @ SUBSETS, atol=1e-5)
    assert (outputs["decoded"].numpy() == SUBSETS[chances.argmax(axis=1)]).all()
    np.testing.assert_allclose(
        net.row_losses(IDS, LENGTHS, SUBSETS[[5, 2]]), -np.log(chances[[0, 1], [5, 2]]), atol=1e-4
    )


def test_onelab_reads_each_label_in_a_pass_of_its_own():
    net = randomised("bert_onelab", encoder_dropout=0, attention_dropout=0, negative_share=0.25)
    before, table = net(IDS, LENGTHS)["logits"].numpy(), net.weights["word_embeddings/embeddings"]
    rows, signs = net.training_rows(np.tile([True, False, False], (400, 1)), np.random.default_rng(0))
    assert (signs[:, 0] == 1).sum() == 400 and (signs == -1).sum() == pytest.approx(200, abs=40)
    losses = net.row_losses(IDS, LENGTHS, tf.constant([[0.0, 1, 0], [0, 0, -1]]))
    np.testing.assert_allclose(losses, np.logaddexp(0, (before[[0, 1], [1, 2]] + np.log(4)) * [-1, 1]), atol=1e-4)
    table[net.sequence.label_ids[1]].assign(table[2000])
    assert (np.abs(net(IDS, LENGTHS)["logits"] - before) > 1e-4).tolist() == [[False, True, False]] * 2


def test_leams_attention_and_anchors():
    net = randomised("leam", window=3)
    head, words = net.head, net.weights["word_embeddings/embeddings"].numpy()[IDS[0]]
    labels, (kernel, bias) = head.label_vectors.numpy(), head.convolution.get_weights()
    g = words @ labels.T / np.outer(np.linalg.norm(words, axis=1), np.linalg.norm(labels, axis=1))
    padded = np.pad(g, [(1, 1), (0, 0)])
    beta = softmax(np.maximum(sum(padded[at : at + 5] @ kernel[at] for at in range(3)) + bias, 0).max(axis=1))
    logits, anchors = (head.classifier(head.hidden(vectors)).numpy() for vectors in ((beta @ words)[None], labels))
    np.testing.assert_allclose(net(IDS, LENGTHS)["logits"][:1], logits, atol=1e-4)
    expected = np.logaddexp(0, logits).sum() + (np.logaddexp(0, anchors) - np.eye(3) * anchors).sum() / 3
    assert net.row_losses(IDS, LENGTHS, tf.zeros([2, 3]))[0].numpy() == pytest.approx(expected, rel=1e-4)


def test_lsans_two_branches_and_gates_that_sum_to_one():
    net = randomised("lsan")
    head, tensors = net.head, encoded(net, IDS[:1], LENGTHS[:1])
    h = head.lstm(tensors.states, tf.constant([7])).numpy()[0, 1:6]
    by_self = softmax(head.attention(head.attention_hidden(h)), axis=0).T @ h
    by_label = head.label_vectors.numpy() @ (h[:, :6] + h[:, 6:]).T @ h
    alpha, beta = expit(head.self_gate(by_self)), expit(head.label_gate(by_label))
    mixed = (alpha * by_self + beta * by_label) / (alpha + beta)
    np.testing.assert_allclose(net(IDS, LENGTHS)["logits"][:1], head.classifier(mixed.mean(axis=0)[None]), atol=1e-4)


def test_the_cnn_keeps_each_filters_best_phrase():
    net = randomised("cnn")
    words, features = net.weights["word_embeddings/embeddings"].numpy()[IDS[1, :2]], []
    for kernel, bias in (convolution.get_weights() for convolution in net.head.phrases.convolutions):
        padded = np.pad(words, [((len(kernel) - 1) // 2, len(kernel) // 2), (0, 0)])
        phrases = sum(padded[at : at + 2] @ kernel[at] for at in range(len(kernel))) + bias
        features += np.maximum(phrases, 0).max(axis=0).tolist()
    np.testing.assert_allclose(net(IDS, LENGTHS)["logits"][1:], net.head.classifier(np.array([features])), atol=1e-4)


def test_sgm_draws_a_new_dropout_mask_at_each_step():
    net = network(model="sgm", embedding_size=6, hidden_size=100, recurrent_layers=1, dropout=0.5)
    step, dropped = net.head.step, []

    def watched_step(*arguments):
        output, state = step(*arguments)
        with tf.control_dependencies([tf.numpy_function(lambda x: dropped.append(x.ravel() == 0), [output], [])]):
            return tf.identity(output), state

    @tf.function(autograph=False)  # Eager code would run the loop's body anew at each step, and hide the fault.
    def losses():
        with seeded_dropout(tf.constant([0, 1], tf.int64)):
            return net.row_losses(IDS, LENGTHS, tf.ones([2, 3]))

    net.head.step = watched_step
    assert np.array_equal(losses(), losses())
    assert len(dropped) == 8 and np.mean(dropped) == pytest.approx(0.5, abs=0.05)
    assert abs(np.corrcoef(dropped[:4]) - np.eye(4)).max() < 0.2
